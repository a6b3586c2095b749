//! Service alerts: what they select, and what they say.

use foldhash::HashSet;

use super::*;
use crate::realtime::Relationship;
use crate::realtime::stamp;
use crate::realtime::wire::TripDescriptor;
use crate::realtime::wire::{Text, TranslatedString};

pub static ALERT_WITHOUT_SELECTOR: Rule = Rule {
    name: "alert-without-selector",
    codes: &["E032"],
    fault: "the alert has no informed_entity",
    about: "Apps show it to nobody.",
    fix: "Name the routes, stops or trips affected, or the agency.",
    checks: &[Check::Alert(|_, alert| flag(alert.informed_entity.is_empty()))],
    ..ERROR
};

pub static SELECTOR_EMPTY: Rule = Rule {
    name: "selector-empty",
    codes: &["E033", "S030"],
    fault: "the selector selects nothing",
    about: "It names no agency, route, route type, stop or trip, or it gives a direction without a route.",
    fix: "Name what is affected.",
    checks: &[Check::Selector(|_, it| {
        let names_trip =
            it.trip.as_ref().is_some_and(|trip| trip.named_trip().or(filled(&trip.route_id)).is_some());
        let names_other = it.route_type.is_some()
            || [&it.agency_id, &it.route_id, &it.stop_id].into_iter().any(|id| filled(id).is_some());
        first_of([
            (!names_trip && !names_other, "no field is set"),
            (it.direction_id.is_some() && filled(&it.route_id).is_none(), "direction_id without route_id"),
        ])
    })],
    ..ERROR
};

pub static SELECTOR_TRIP_UNKNOWN: Rule = Rule {
    name: "selector-trip-unknown",
    fault: "the selector's trip is not in the schedule",
    about: "The selector matches nothing, so apps do not show the alert. Extra trips, and alerts that are not active \
            now, are exempt.",
    fix: "Use the trip_id of trips.txt.",
    needs: &[Need::Schedule],
    checks: &[Check::Alert(|context, alert| {
        let trips = alert.informed_entity.iter().filter_map(|selector| selector.trip.as_deref());
        let is_extra = |trip: &TripDescriptor| {
            matches!(trip.relationship(), Relationship::Added | Relationship::New | Relationship::Duplicated)
        };
        let unknown = trips
            .filter(|trip| !is_extra(trip))
            .filter_map(|trip| trip.named_trip())
            .find(|id| !context.knows_trip(id))?;
        alert.is_active_at(context.now().unix()).then(|| format!("trip_id {}", lossy(unknown)))
    })],
    ..WARNING
};

pub static SELECTOR_TRIP_OFF_ROUTE: Rule = Rule {
    name: "selector-trip-off-route",
    codes: &["E030"],
    fault: "the selector's trip is scheduled on another route",
    about: "A selector's fields must all hold at once, so this one matches nothing.",
    fix: "Use separate selectors, or the trip's own route.",
    needs: &[Need::Schedule],
    checks: &[Check::Selector(|context, it| {
        super::descriptors::other_route(context, it.trip.as_ref()?.named_trip(), filled(&it.route_id))
    })],
    ..ERROR
};

pub static SELECTOR_ROUTES_DIFFER: Rule = Rule {
    name: "selector-routes-differ",
    codes: &["E031"],
    fault: "the selector and its trip descriptor name different routes",
    about: "A selector's fields must all hold at once, so this one matches nothing.",
    fix: "Use one route in each selector.",
    checks: &[Check::Selector(|_, it| flag(filled(&it.route_id)? != filled(&it.trip.as_ref()?.route_id)?))],
    ..ERROR
};

pub static UNKNOWN_AGENCY: Rule = Rule {
    name: "unknown-agency",
    codes: &["E034"],
    fault: "the agency id is not in the schedule",
    about: "The selector matches nothing, so apps do not show the alert.",
    fix: "Use the agency_id of agency.txt.",
    differs: Some("Silent when agency.txt gives no ids."),
    needs: &[Need::Schedule],
    checks: &[Check::Selector(|context, selector| {
        let is_unknown = |id: &&[u8]| {
            context.schedules().iter().all(|it| !it.agency_ids.is_empty() && it.agency_ids.get(id).is_none())
        };
        filled(&selector.agency_id).filter(is_unknown).map(quoted)
    })],
    ..ERROR
};

fn texts(string: &Option<TranslatedString>) -> impl Iterator<Item = &[u8]> {
    string.iter().flat_map(|it| &it.translation).filter_map(|it| filled(&it.text))
}

pub static ALERT_INCOMPLETE: Rule = Rule {
    name: "alert-incomplete",
    codes: &["S027", "S028"],
    fault: "the alert lacks a field that it needs",
    about: "It has no header text, a detail without its cause or effect, or a period that is empty or ends before it starts.",
    fix: "Fill in the field named.",
    checks: &[Check::Alert(|_, alert| {
        let is_void = |start, end| {
            (stamp(start), stamp(end)) == (None, None) && start.is_none()
                || stamp(end).is_some() && end < start
        };
        first_of([
            (texts(&alert.header_text).next().is_none(), "no header_text"),
            (alert.cause_detail.is_some() && alert.cause.is_none(), "cause_detail without cause"),
            (alert.effect_detail.is_some() && alert.effect.is_none(), "effect_detail without effect"),
            (
                alert.active_period.iter().any(|it| is_void(it.start, it.end)),
                "an active_period holds no time",
            ),
        ])
    })],
    ..ERROR
};

pub static DESCRIPTION_ADDS_NOTHING: Rule = Rule {
    name: "description-adds-nothing",
    codes: &["S029"],
    fault: "the description is missing, or repeats the header",
    about: "Riders who open the alert learn nothing more.",
    fix: "Say in description_text what riders should do.",
    checks: &[Check::Alert(|_, alert| {
        let headers: HashSet<_> = texts(&alert.header_text).collect();
        flag(!headers.is_empty() && texts(&alert.description_text).all(|text| headers.contains(text)))
    })],
    ..WARNING
};

/// What is wrong with the language tags of a set of translations.
fn language_fault<'a>(languages: impl ExactSizeIterator<Item = &'a Text>) -> Flaw {
    first_of([
        (languages.len() == 0, "it has no version"),
        (languages.filter(|it| filled(it).is_none()).nth(1).is_some(), "several versions have no language"),
    ])
}

pub static BAD_TRANSLATIONS: Rule = Rule {
    name: "bad-translations",
    codes: &["S031", "S032"],
    fault: "a text is empty or ambiguous",
    about: "A translated string has no translation, or several without a language, so apps cannot choose.",
    fix: "Leave unused fields out, and tag each translation with its language.",
    checks: &[Check::Alert(|_, alert| {
        alert.texts().find_map(|text| language_fault(text.translation.iter().map(|it| &it.language)))
    })],
    ..ERROR
};

pub static BAD_IMAGE: Rule = Rule {
    name: "bad-image",
    codes: &["S033", "S034", "S035", "S036"],
    fault: "the alert's image is not usable",
    about: "It has no version, several without a language, a media type that is not an image's, or a URL that is not absolute.",
    fix: "Give each version an http(s) URL, an image/ media type and a language.",
    checks: &[Check::Alert(|_, alert| {
        let images = &alert.image.as_ref()?.localized_image;
        let starts = |text: &Text, prefix: &str| {
            filled(text).is_some_and(|it| it.to_ascii_lowercase().starts_with(prefix.as_bytes()))
        };
        language_fault(images.iter().map(|it| &it.language)).or_else(|| {
            first_of([
                (
                    images.iter().any(|it| !starts(&it.media_type, "image/")),
                    "media_type does not start with image/",
                ),
                (
                    images.iter().any(|it| !starts(&it.url, "http://") && !starts(&it.url, "https://")),
                    "the URL is not absolute",
                ),
            ])
        })
    })],
    ..ERROR
};

pub static ALERT_LISTS_WHOLE_ROUTE: Rule = Rule {
    name: "alert-lists-whole-route",
    codes: &["P012"],
    fault: "the alert lists every stop of a route",
    about: "Riders see the same alert at each stop, and not on the line itself.",
    fix: "Select the route instead.",
    needs: &[Need::StopTimes],
    checks: &[Check::Alert(|context, alert| {
        let stops: HashSet<_> = alert
            .informed_entity
            .iter()
            .filter(|it| it.trip.is_none())
            .filter_map(|it| filled(&it.stop_id))
            .collect();
        let names_a_route =
            alert.informed_entity.iter().any(|it| it.route_id.is_some() && it.stop_id.is_none());
        context.schedules().iter().filter(|_| stops.len() >= 3 && !names_a_route).find_map(|schedule| {
            let is_listed = |stop: &crate::schedule::StopIx| stops.contains(schedule.stop_ids.name(*stop));
            let (route, _) = schedule
                .stops_by_route()
                .iter()
                .find(|(_, served)| served.len() >= 3 && served.iter().all(is_listed))?;
            Some(format!("route {}", schedule.route_ref(*route).name))
        })
    })],
    ..WARNING
};
