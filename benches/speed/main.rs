//! `cargo bench`, or `cargo bench -- SECTION…`. Generates its own inputs, talks to loopback only, and
//! prints the table in docs/performance.md. It reads /proc, so it needs Linux.

mod accuracy;
mod agencies;
mod archive;
mod cold;
mod fleet;
mod history;
mod measure;
mod pages;
mod scorecards;
mod snapshots;

use std::path::Path;

use anyhow::Result;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Gets an empty folder to work in.
type Section = fn(&Path) -> Result<()>;

const SECTIONS: [(&str, Section); 10] = [
    ("cold", cold::metro),
    ("large", cold::large_and_unkind),
    ("pairs", snapshots::further_pairs),
    ("accuracy", accuracy::added_cost),
    ("ci", fleet::check_and_lint),
    ("replay", archive::replay),
    ("history", scorecards::a_year_of_history),
    ("inspector", scorecards::metro_inspector),
    ("fleet", fleet::two_thousand),
    ("huge-fleet", fleet::ten_thousand),
];

fn main() -> Result<()> {
    rlimit::increase_nofile_limit(1 << 20)?;
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        // What must run in a process of its own runs in another copy of this program.
        ["child:measure", program, arguments @ ..] => measure::as_child(program, arguments),
        ["child:gtfs-structures", zip] => Ok(gtfs_structures::Gtfs::from_path(zip).map(std::mem::forget)?),
        ["child:inflate", zip] => cold::inflate(zip),
        ["child:follow", is_on] => accuracy::as_child(is_on.parse()?),
        ["child:serve", count, departures, latency] => {
            agencies::as_child(count.parse()?, departures.parse()?, latency.parse()?)
        }
        wanted => {
            println!("| Work | Measured |\n|---|---|");
            let mut chosen = SECTIONS.iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(name));
            chosen.try_for_each(|(_, section)| section(tempfile::tempdir()?.path()))
        }
    }
}
