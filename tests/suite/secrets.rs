//! A secret planted in every place that takes one turns up nowhere, whatever goes wrong.

use nix::sys::signal::Signal;

use crate::support::server::free_port;
use crate::support::*;

#[test]
fn no_secret_reaches_a_log_report_page_recording_or_the_database() {
    let (server, city) = (Server::start(), City::always_running("C", 4));
    server.serve("/gtfs.zip", Reply::ok(city.schedule()));
    let echo = |request: &server::Request| format!("{} {:?}", request.target, request.headers);
    for status in [200, 401, 429, 500] {
        server.on(&format!("/{status}"), move |request| Reply::status(status).body(echo(request)));
    }
    server.on("/html", move |request| Reply::ok(format!("<html><title>{}</title>", echo(request))));
    server.on("/loop", |request| Reply::redirect(&request.target));
    server.on("/ids", move |request| {
        Reply::ok(city.snapshot(TripUpdates, Time::now()).renamed(request.header("x-key"), 1.0).bytes())
    });
    server.on("/hook-PLANTED", move |request| Reply::status(500).body(echo(request)));
    let (host, closed) = (format!("127.0.0.1:{}", server.port), format!("127.0.0.1:{}", free_port()));
    let places = ["200", "401", "429", "500", "html", "loop", "ids"].map(|path| format!("{host}/{path}"));
    let agency = |(number, place): (usize, &String)| {
        format!(
            "  - id: a{number}\n    subscribers: [data@town.example]\n    schedule: http://{host}/gtfs.zip?token=PLANTED-schedule\n    trip_updates:\n      \
             url: http://me:PLANTED-basic{number}@{place}?api_key=PLANTED-query{number}&q=${{KEY}}\n      headers: {{ x-key: PLANTED-header }}\n"
        )
    };
    let agencies: String = places.iter().chain([&closed]).enumerate().map(agency).collect();
    let scratch =
        Scratch::new().with_variable("KEY", "PLANTED/variable+1").with_variable("RUST_LOG", "trace");
    scratch.write(
        "feeds.yaml",
        format!(
            "web: {{ listen: '127.0.0.1:0', password: open-sesame }}\nmail: {{ group_wait: 0s, from: r@app.example, smtp: 'smtp://me:PLANTED-smtp@{closed}' }}\n\
             ops: {{ emails: [ops@app.example], heartbeat: 'http://{closed}/PLANTED-beat', webhooks: [{{ url: 'http://{host}/hook-PLANTED' }}] }}\n\
             defaults: {{ interval: 300ms, escalated_interval: 100ms, open_after: 200ms }}\nagencies:\n{agencies}"
        ),
    );
    let mut command = scratch.command(env!("CARGO_BIN_EXE_feedwatch"));
    let robot =
        Robot::start_with(&scratch, command.args(["run", "--record", "archive"]).env("RUST_LOG", "trace"));
    let incidents = eventually("incidents", || Some(robot.incidents()).filter(|all| all.len() >= 7));
    eventually("failed deliveries", || robot.log().match_indices("not delivered").nth(1).map(drop));

    let mut paths = ["/", "/metrics", "/api/v1/feeds", "/api/v1/incidents"].map(str::to_owned).to_vec();
    for incident in incidents {
        let (id, agency) = (incident["id"].as_str().unwrap(), incident["agency"].as_str().unwrap());
        paths.extend([format!("/incidents/{id}"), format!("/agencies/{agency}")]);
        paths.extend(["response.pb", "ids.txt"].map(|file| format!("/evidence/{id}/{file}")));
        let reports = robot.get(&format!("/api/v1/incidents/{id}")).json()["reports"].clone();
        paths.extend(
            reports.as_array().unwrap().iter().map(|it| format!("/reports/{}", it["id"].as_str().unwrap())),
        );
    }
    let mut seen: Vec<_> = paths.into_iter().map(|path| (robot.get(&path).text, path)).collect();
    robot.stop(Signal::SIGTERM);
    for command in ["status", "check -v --format json --set timeout=2s", "lint", "test-mail me@app.example"] {
        let ran = scratch.run(command);
        seen.push((ran.stdout + &ran.stderr, command.to_owned()));
    }
    let files = walkdir::WalkDir::new(scratch.path("")).into_iter().flatten();
    for file in files.filter(|it| it.file_type().is_file() && it.file_name() != "feeds.yaml") {
        let name = file.path().display().to_string();
        seen.push((scratch.read(&name), name));
    }
    assert!(seen.iter().any(|(_, place)| place.contains("archive")));
    assert!(server.requests("/ids")[0].target.contains("PLANTED-query"), "the keys were used");
    for (text, place) in seen {
        let leak = text.lines().find(|line| line.contains("PLANTED") || line.contains("open-sesame"));
        assert_eq!(leak, None, "in {place}");
    }
}

const KEY: &str = "Wm4planted/Xk2+Tq77==";

/// An agency whose feed and schedule are fetched with [`KEY`], and all that its first report and links then show.
fn published(schedule: Vec<u8>, fault: impl FnOnce(&Stage)) -> Vec<Vec<u8>> {
    let web = "web: { listen: '127.0.0.1:0', public_url: 'https://feeds.example', password: open-sesame }";
    let mut stage = Stage::new(web, SUBSCRIBER);
    let yaml = stage
        .yaml(web, SUBSCRIBER)
        .replace("/tu\n", "/tu?key=${KEY}\n")
        .replace(".zip\n", ".zip?key=${KEY}\n");
    stage.scratch = Scratch::new().with_variable("KEY", KEY);
    stage.scratch.write("feeds.yaml", yaml);
    stage.server.serve("/gtfs.zip", Reply::ok(schedule));
    let robot = stage.start();
    fault(&stage);
    let mail = stage.await_mail(AGENCY_ADDRESS, "");
    let (link, mut seen) = (mail.link("evidence"), vec![mail.text.clone().into_bytes()]);
    let page = robot.get(&link).text;
    let token = link.rsplit('/').next().unwrap();
    for rest in page.split(&format!("href=\"{token}/")).skip(1) {
        seen.push(robot.get(&format!("{link}/{}", rest.split('"').next().unwrap())).bytes);
    }
    seen.push(page.into_bytes());
    seen
}

fn schedules(published: &[Vec<u8>]) -> usize {
    published.iter().filter(|file| file.starts_with(b"PK")).count()
}

#[test]
fn a_page_from_a_keyed_server_is_not_published_whatever_hides_the_key_in_it() {
    let schedule = || City::always_running("C", 4).schedule();
    let in_hex = hex::encode(KEY);
    let page = format!("<html><body>No access for {in_hex}{}", " ".repeat(2000));
    for reply in [
        Reply::ok(&page),
        Reply::ok(crate::fetching::gzip(page.as_bytes())),
        Reply::status(500).body(&in_hex),
    ] {
        let seen = published(schedule(), |stage| drop(stage.server.serve("/tu", reply)));
        for file in seen {
            assert!(!file.starts_with(&[0x1f, 0x8b]));
            assert_lacks(String::from_utf8_lossy(&file), &in_hex[..12]);
        }
    }
}

#[test]
fn a_keyed_schedule_is_published_only_if_its_tables_are_free_of_the_key() {
    let stamped_into = |name: &str| {
        let mut zip =
            zip::ZipWriter::new_append(std::io::Cursor::new(City::always_running("C", 4).schedule()))
                .unwrap();
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        let escaped = KEY.replace('/', "%2f");
        std::io::Write::write_all(
            &mut zip,
            format!("trip_id,start_time,end_time,headway_secs,note\nx,0:00:00,1:00:00,60,{escaped}\n")
                .as_bytes(),
        )
        .unwrap();
        published(zip.finish().unwrap().into_inner(), |stage| stage.rename("x:"))
    };
    assert_eq!(schedules(&stamped_into("frequencies.txt")), 0);
    let seen = stamped_into("downloaded-by.txt");
    assert_eq!(schedules(&seen), 1);
    assert!(seen.iter().all(|file| !String::from_utf8_lossy(file).contains("downloaded-by")));
}

#[test]
fn a_written_out_header_is_a_secret_only_if_its_name_or_value_is_like_a_key() {
    let hides = |header: &str, value: &str| {
        let config =
            rig::config(&format!("\n    trip_updates: {{ url: tu.pb, headers: {{ {header}: '{value}' }} }}"));
        config.agencies[0].secrets.finds(value)
    };
    assert!(!hides("X-Api-Version", "2027") && !hides("Referer", "https://app.example/2027/01/routes"));
    assert!(
        hides("X-Api-Key", "2027")
            && hides("X-App-Id", "metro1")
            && hides("X-Who", "0b7e2c9a-41d3-4f6e-8a15-77c2")
    );
}
