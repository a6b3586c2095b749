//! A live agency on loopback, and a folder from which the real robot watches it.

use super::process::BRISK;
use super::*;

pub struct Stage {
    pub scratch: Scratch,
    pub server: Server,
    pub city: City,
}

impl Stage {
    /// `top` takes the place of the [`BRISK`] lines with the same key; `agency` adds to the agency's entry.
    pub fn new(top: &str, agency: &str) -> Self {
        let stage =
            Self { scratch: Scratch::new(), server: Server::start(), city: City::always_running("C", 4) };
        stage.server.serve("/gtfs.zip", Reply::ok(stage.city.schedule()));
        stage.mend();
        stage.scratch.write("feeds.yaml", stage.yaml(top, agency));
        stage
    }

    /// With one subscriber, data@town.example, and ops@app.example for ops.
    pub fn usual() -> Self {
        Self::new(OPS, SUBSCRIBER)
    }

    pub fn yaml(&self, top: &str, agency: &str) -> String {
        let is_replaced = |line: &&str| top.lines().any(|it| it.split(':').next() == line.split(':').next());
        let brisk: Vec<_> = BRISK.lines().filter(|line| !is_replaced(line)).collect();
        let (schedule, updates) = (self.server.url("/gtfs.zip"), self.server.url("/tu"));
        format!(
            "{}\n{top}\nagencies:\n  - id: town\n    users: 500000\n    schedule: {schedule}\n    trip_updates: {updates}\n    {agency}\n",
            brisk.join("\n")
        )
    }

    /// Starts the robot, and waits until it has seen the feeds pass.
    pub fn start(&self) -> Robot {
        let robot = Robot::start(&self.scratch);
        robot.await_passing();
        robot
    }

    pub fn rename(&self, prefix: &str) {
        self.server.live(&self.city, prefix);
    }

    pub fn mend(&self) {
        self.rename("");
    }

    pub fn mail_to(&self, address: &str) -> Vec<Mail> {
        self.scratch.mail().into_iter().filter(|mail| mail.to == address).collect()
    }

    #[track_caller]
    pub fn await_mail(&self, address: &str, subject: &str) -> Mail {
        eventually(&format!("mail about `{subject}`"), || {
            self.mail_to(address).into_iter().find(|mail| mail.subject.contains(subject))
        })
    }

    #[track_caller]
    pub fn await_polls(&self, count: usize) {
        let before = self.server.requests("/tu").len();
        eventually("more polls", || (self.server.requests("/tu").len() >= before + count).then_some(()));
    }
}

pub const AGENCY_ADDRESS: &str = "data@town.example";
pub const OPS_ADDRESS: &str = "ops@app.example";
pub const OPS: &str = "ops: { emails: [ops@app.example] }";
pub const SUBSCRIBER: &str = "subscribers: [data@town.example]";
