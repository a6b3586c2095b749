//! Past each limit, a clear refusal; just below it, a result. The binary runs under a cap on memory and time.

use feedwatch::model::limits;
use prost::encoding::{WireType, encode_key, encode_varint};

use crate::support::*;

fn field(tag: u32, content: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut bytes);
    encode_varint(content.len() as u64, &mut bytes);
    [&bytes, content].concat()
}

/// The text of a check under 2 GiB of address space and a minute of CPU.
fn capped(scratch: &Scratch, arguments: &str) -> String {
    let script = format!("ulimit -d 2097152; ulimit -t 60; exec \"$0\" {arguments}");
    let ran = Ran::of(scratch.command("sh").args(["-c", &script, env!("CARGO_BIN_EXE_feedwatch")]));
    assert!((0..=2).contains(&ran.code), "it was killed: {}", ran.stderr);
    ran.stdout + &ran.stderr
}

fn check_feed(entities: &[u8]) -> String {
    capped(
        Scratch::new().write("feed.pb", [&message(NOW, []).bytes(), entities].concat()),
        &format!("check --trip-updates feed.pb --at {NOW}"),
    )
}

fn check_schedule(zip: &[u8]) -> String {
    capped(Scratch::new().write("gtfs.zip", zip), &format!("check --schedule gtfs.zip --at {NOW}"))
}

const REFUSAL: &str = "feedwatch's limit";

#[test]
#[ignore = "needs a release build"]
fn snapshots_at_each_limit_are_judged_and_past_it_refused() {
    let entities = |count| field(2, &field(3, &[])).repeat(count);
    let trip = |count| field(2, &field(3, &field(2, &[]).repeat(count)));
    let stop_updates = |count| [trip(1000).repeat(count / 1000), trip(count % 1000)].concat();
    let selectors = |count| field(2, &field(5, &field(5, &[]).repeat(count)));
    let makers: [(&dyn Fn(usize) -> Vec<u8>, _); 4] = [
        (&trip, limits::STOP_UPDATES_IN_A_TRIP),
        (&entities, limits::ENTITIES),
        (&stop_updates, limits::STOP_UPDATES),
        (&selectors, limits::ENTITY_PARTS),
    ];
    for (make, limit) in makers {
        assert_lacks(check_feed(&make(limit)), REFUSAL);
        assert_has(check_feed(&make(limit + 1)), REFUSAL);
    }
    let padded = |bytes: u64| field(1000, &vec![0; bytes as usize]);
    assert_lacks(check_feed(&padded(limits::RESPONSE_BYTES - 100)), REFUSAL);
    assert_has(check_feed(&padded(limits::RESPONSE_BYTES)), REFUSAL);
}

#[test]
fn deeply_nested_groups_do_not_overflow_the_stack() {
    assert_has(check_feed(&[0x7b].repeat(200_000)), "not a GTFS-Realtime message");
}

#[test]
fn a_row_may_be_long_but_not_endless() {
    let with_name = |bytes: u64| {
        check_schedule(
            &Gtfs::town().plus("routes.txt", format!("N,{},3\n", "x".repeat(bytes as usize))).zip(),
        )
    };
    assert_has(with_name(limits::ROW_BYTES - 100), "PASS");
    assert_has(with_name(limits::ROW_BYTES * 2), "routes.txt line 5 starts a row of more than 1 MiB");
}

#[test]
fn a_zip_is_refused_for_its_size_and_for_what_it_says_it_expands_to() {
    let scratch = Scratch::new();
    std::fs::File::create(scratch.path("sparse.zip")).unwrap().set_len(limits::ZIP_BYTES + 1).unwrap();
    assert_has(capped(&scratch, "check --schedule sparse.zip"), REFUSAL);
    let declaring = |size: u32| {
        let mut zip = Gtfs::town().zip();
        let entries: Vec<_> = memchr::memmem::find_iter(&zip, b"PK\x01\x02").collect();
        entries.into_iter().for_each(|at| zip[at + 24..at + 28].copy_from_slice(&size.to_le_bytes()));
        check_schedule(&zip)
    };
    assert_has(declaring(u32::MAX - 1), REFUSAL);
    assert_has(declaring(10), "damaged");
}

#[test]
fn frequencies_cannot_expand_without_bound() {
    let rows = "a1,00:00:00,999:00:00,1\n".repeat(2);
    assert_has(
        check_schedule(
            &Gtfs::town()
                .with("frequencies.txt", format!("trip_id,start_time,end_time,headway_secs\n{rows}"))
                .zip(),
        ),
        REFUSAL,
    );
}

#[test]
fn yaml_cannot_nest_or_multiply_without_bound() {
    let lint = |yaml: String| capped(Scratch::new().write("feeds.yaml", yaml), "lint");
    assert_has(lint(format!("agencies: {}{}", "[".repeat(100), "]".repeat(100))), "nested more than");
    let doubling: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    assert_has(lint(format!("a0: &a0 [x]\n{doubling}")), "with aliases expanded");
}
