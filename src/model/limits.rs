//! How much outside input is accepted. docs/operating.md lists these, and a test keeps the two equal.

const MIB: u64 = 1 << 20;

/// Responses, bodies kept for a 304 and schedule loads, all together.
pub const MEMORY_BYTES: u64 = 512 * MIB;
/// A realtime response, after decompression.
pub const RESPONSE_BYTES: u64 = 128 * MIB;
pub const ZIP_BYTES: u64 = 2048 * MIB;
/// All the tables that are read from one schedule, after decompression.
pub const EXPANDED_BYTES: u64 = 16_384 * MIB;
pub const ROW_BYTES: u64 = MIB;
/// An id in a schedule.
pub const ID_BYTES: usize = 1024;
/// What one schedule may hold while it loads, unless `schedule_memory` says otherwise.
pub const SCHEDULE_MEMORY_BYTES: u64 = 384 * MIB;
/// Rows in one table other than stop_times.txt and shapes.txt.
pub const TABLE_ROWS: u64 = 20_000_000;
/// Rows in stop_times.txt or shapes.txt.
pub const LONG_TABLE_ROWS: u64 = 200_000_000;
/// Runs that frequencies.txt expands to.
pub const FREQUENCY_RUNS: usize = 5_000_000;
pub const ENTITIES: usize = 500_000;
pub const STOP_UPDATES: usize = 5_000_000;
pub const STOP_UPDATES_IN_A_TRIP: usize = 100_000;
/// Selectors, translations, carriages and the like in one snapshot.
pub const ENTITY_PARTS: usize = 2_000_000;
pub const REDIRECTS: usize = 10;
pub const REQUEST_BODY_BYTES: usize = 16 * 1024;
pub const CONNECTIONS: usize = 256;
/// For a client of the dashboard to ask, to be answered, or to take more of its answer.
pub const IDLE_SECONDS: usize = 30;
/// Keys and values in feeds.yaml, with aliases expanded.
pub const CONFIG_NODES: usize = 2_000_000;
pub const CONFIG_DEPTH: usize = 32;
/// A captured response, compressed.
pub const EVIDENCE_BYTES: u64 = 16 * MIB;
pub const ALL_EVIDENCE_BYTES: u64 = 1024 * MIB;

pub fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", super::text::thousands(bytes / MIB))
}
