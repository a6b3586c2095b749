//! Alerts and detours.

use super::*;

fn selecting(change: impl FnOnce(&mut EntitySelector)) -> Rig {
    one(alert(|it| change(&mut it.informed_entity[0])))
}

fn trip_on(route: &str) -> Option<Box<TripDescriptor>> {
    Some(Box::new(TripDescriptor { route_id: text(route), ..descriptor("a1") }))
}

fn in_languages(languages: [Text; 2]) -> Rig {
    let translation = languages.map(|language| Translation { text: text("Roadworks"), language }).into();
    one(alert(|it| it.header_text = Some(TranslatedString { translation })))
}

fn pictured(url: &str) -> Rig {
    let localized_image =
        vec![LocalizedImage { url: text(url), media_type: text("image/png"), language: None }];
    one(alert(|it| it.image = Some(TranslatedImage { localized_image })))
}

fn listing(stops: u32) -> Rig {
    one(alert(|it| {
        it.informed_entity = (1..=stops)
            .map(|n| EntitySelector { stop_id: text(format!("s{n}")), ..Default::default() })
            .collect()
    }))
}

fn shaped(polyline: &str) -> Rig {
    one(entity("shape").with(|it| {
        it.shape = Some(Box::new(Shape { shape_id: text("detour"), encoded_polyline: text(polyline) }))
    }))
}

fn new_stop(id: &str) -> Rig {
    let stop = Stop {
        stop_id: text(id),
        stop_name: words("Temporary"),
        stop_lat: Some(45.0),
        stop_lon: Some(-75.0),
    };
    one(entity("stop").with(|it| it.stop = Some(Box::new(stop))))
}

fn detour(date: &str, via: &str, travel_times: [i32; 2]) -> Rig {
    let modification = Modification {
        start_stop_selector: Some(StopSelector { stop_sequence: Some(3), stop_id: None }),
        end_stop_selector: None,
        replacement_stops: travel_times
            .map(|time| ReplacementStop { travel_time_to_stop: Some(time), stop_id: text(via) })
            .into(),
    };
    let modifications = TripModifications {
        selected_trips: vec![SelectedTrips { trip_ids: vec!["a1".into()], shape_id: text("north") }],
        service_dates: text(date).into_iter().collect(),
        modifications: vec![modification],
        start_times: Vec::new(),
    };
    one(entity("detour").with(|it| it.trip_modifications = Some(Box::new(modifications))))
}

cases! {
    alert_without_selector: one(alert(|it| it.informed_entity.clear())), one(alert(|_| {}));
    selector_empty: selecting(|it| it.route_id = None), selecting(|it| (it.route_id, it.route_type) = (None, Some(0)));
    selector_trip_unknown: selecting(|it| it.trip = Some(Box::new(descriptor("a77")))), selecting(|it| it.trip = trip_on("A"));
    selector_trip_off_route: selecting(|it| it.trip = Some(Box::new(descriptor("b1")))), selecting(|it| it.trip = Some(Box::new(descriptor("a1"))));
    selector_routes_differ: selecting(|it| it.trip = trip_on("B")), selecting(|it| it.trip = trip_on("A"));
    unknown_agency: selecting(|it| it.agency_id = text("Town")), selecting(|it| it.agency_id = text("town"));
    alert_incomplete: one(alert(|it| it.cause_detail = words("A sinkhole"))), one(alert(|it| (it.cause, it.cause_detail) = (Some(2), words("A sinkhole"))));
    description_adds_nothing: one(alert(|it| it.description_text = words("Roadworks"))), one(alert(|it| it.description_text = words("Roadworks until May")));
    bad_translations: in_languages([None, None]), in_languages([None, text("fr")]);
    bad_image: pictured("/map.png"), pictured("https://town.example/map.png");
    alert_lists_whole_route: listing(6), listing(5);
    bad_shape: shaped("_atqG~fehM"), shaped("_atqG~fehM_pR?");
    bad_realtime_stop: new_stop("s1"), new_stop("s1-temporary");
    bad_modification: detour("20270106", "aside", [90, 60]), detour("20270106", "aside", [60, 90]);
    modification_names_unknown: detour("20270106", "station", [60, 90]), detour("20270106", "s6b", [60, 90]);
    modification_far_ahead: detour("20270120", "aside", [60, 90]), detour("20270113", "aside", [60, 90]);
}
