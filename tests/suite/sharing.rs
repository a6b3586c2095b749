//! Read-only links to a scorecard.

use crate::scorecard_rules::Books;
use crate::support::process::Page;
use crate::support::*;

const YAML: &str = "
web: { listen: '127.0.0.1:0', public_url: 'https://feeds.app.example', password: open-sesame }
agencies:
  - { id: town, name: Town Transit, users: 54321, trip_updates: town.pb }
  - { id: town-rival, name: Rival Lines, users: 98765, trip_updates: rival.pb }";

async fn two_agencies() -> (Books, Robot) {
    let books = Books::open(YAML).await;
    books.deliver(0, Time::now().unix() - DAY, 91).await;
    books.deliver(1, Time::now().unix() - DAY, 37).await;
    let robot = Robot::start(&books.scratch);
    (books, robot)
}

fn make_link(books: &Books, agency: &str) -> String {
    let made = books.scratch.run(&format!("share {agency} --note board")).exits(0).stdout;
    made.trim().strip_prefix("https://feeds.app.example").unwrap().to_owned()
}

fn open(robot: &Robot, path: &str) -> Page {
    robot.request("GET", path, &[], "")
}

#[tokio::test]
async fn a_link_shows_its_own_agency_with_no_users_and_reaches_nothing_else() {
    let (books, robot) = two_agencies().await;
    let link = make_link(&books, "town");
    make_link(&books, "town-rival");
    for rest in
        ["", "?agency=town-rival&id=town-rival", "?language=en&month=", "/badge.svg?agency=town-rival"]
    {
        let page = open(&robot, &format!("{link}{rest}"));
        assert_eq!(page.status, 200);
        assert_has(&page.text, "91%");
        for private in
            ["Rival", "rival.pb", "37%", "54321", "54,321", "98,765", "board", "/s/", "agencies/", "<form"]
        {
            assert_lacks(&page.text, private);
        }
    }
    assert_has(open(&robot, &link).text, "Right now");
    assert_has(open(&robot, &format!("{link}/badge.svg")).head, "image/svg+xml");

    let token = link.trim_start_matches("/s/");
    let elsewhere = [
        format!("{link}/../../agencies/town-rival/scorecard"),
        format!("{link}/town-rival"),
        format!("/t/evidence/{token}"),
        format!("/api/v1/scorecards?agency=town-rival&token={token}"),
        format!("/s/{}", &token[1..]),
        "/s/%25".to_owned(),
        "/s/%00".to_owned(),
    ];
    for path in elsewhere {
        assert_has("401 404", &open(&robot, &path).status.to_string());
    }
    let as_password = format!("Authorization: Bearer {token}");
    assert_eq!(robot.request("GET", "/agencies/town/scorecard", &[&as_password], "").status, 401);
    assert_eq!(robot.request("POST", &link, &[], "").status, 405);
}

#[tokio::test]
async fn a_revoked_link_reaches_nothing_and_the_others_go_on_working() {
    let (books, robot) = two_agencies().await;
    let [first, second, third, rivals] =
        ["town", "town", "town", "town-rival"].map(|id| make_link(&books, id));
    let statuses =
        |link: &str| [link.to_owned(), format!("{link}/badge.svg")].map(|path| open(&robot, &path).status);
    books.scratch.run(&format!("share town --revoke {rivals}")).exits(2);
    books.scratch.run(&format!("share town --revoke https://feeds.app.example{first}")).exits(0);
    assert_eq!([&first, &second].map(|link| statuses(link)), [[404; 2], [200; 2]]);

    let headers = ["Authorization: Bearer open-sesame", "Content-Type: application/x-www-form-urlencoded"];
    let post = |path: &str, form: &str| robot.request("POST", path, &headers, form).status;
    assert_eq!(post("/agencies/town/shares/revoke", &second.replace("/s/", "token=")), 303);
    assert_eq!([&second, &third].map(|link| statuses(link)), [[404; 2], [200; 2]]);
    assert_eq!(post("/agencies/town/shares", "note=%3Cb%3Evendor"), 303);
    assert_has(robot.get("/agencies/town/scorecard").text, "&lt;b&gt;vendor");

    assert_has(books.scratch.run("share town --revoke").stdout, "Revoked 2 links");
    assert_eq!([&third, &rivals].map(|link| statuses(link)), [[404; 2], [200; 2]]);
}

#[tokio::test]
async fn the_table_of_all_agencies_starts_with_the_worst_and_sorts_by_any_column() {
    let (_books, robot) = two_agencies().await;
    let rival_is_first = |query: &str| {
        let page = robot.get(&format!("/scorecards{query}")).text;
        page.find("Rival Lines").unwrap() < page.find("Town Transit").unwrap()
    };
    assert_eq!(
        ["", "?sort=delivered&reverse=true", "?sort=users", "?sort=name&reverse=true"].map(rival_is_first),
        [true, false, true, false]
    );
    assert_eq!(
        ["/scorecards?sort=colour", "/scorecards?month=13", "/api/v1/scorecards?agency=x"]
            .map(|it| robot.get(it).status),
        [400, 400, 404]
    );
}
