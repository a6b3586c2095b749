//! Colour for terminals. `anstream` takes it out again for files, pipes and NO_COLOR.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

use crate::model::{Severity, Status};

fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn bad(text: impl Display) -> String {
    paint(AnsiColor::Red.on_default().bold(), text)
}

pub fn bold(text: impl Display) -> String {
    paint(Style::new().bold(), text)
}

pub fn dim(text: impl Display) -> String {
    paint(Style::new().dimmed(), text)
}

pub fn status(status: Status) -> String {
    match status {
        Status::Pass => paint(AnsiColor::Green.on_default().bold(), "PASS"),
        Status::Fail => bad("FAIL"),
        Status::Inconclusive => paint(AnsiColor::Yellow.on_default().bold(), "INCONCLUSIVE"),
    }
}

pub fn severity(severity: Severity) -> String {
    match severity {
        Severity::Critical => bad("critical"),
        Severity::Error => paint(AnsiColor::Yellow.on_default(), "error"),
        Severity::Warning => dim("warning"),
    }
}
