//! shapes.txt, reduced to the shapes that trips use and the points that matter.

use super::table::{BadRow, Tables, required, whole_number};
use super::{Ids, LoadError, ShapeIx, Table};
use crate::model::geo::{Point, simplify};

/// Small beside the 200 m at which a vehicle is off its shape.
const TOLERANCE_METRES: f64 = 5.0;

/// The points of one shape so far, with their sequence numbers.
type Points = Vec<(u32, Point)>;

pub(super) fn coordinates(lat: &[u8], lon: &[u8]) -> Option<Point> {
    let degrees = |text| str::from_utf8(text).ok()?.parse().ok();
    Point::new(degrees(lat)?, degrees(lon)?)
}

pub(super) fn read(tables: &mut Tables, ids: &mut Ids<ShapeIx>) -> Result<Vec<Box<[Point]>>, LoadError> {
    let (used, meter) = (ids.len(), tables.meter);
    let mut shapes: Vec<Points> = vec![Vec::new(); used];
    let mut damaged = vec![false; used];
    // Where the latest unbroken stretch of rows began: its shape, and its place among that shape's points.
    let mut stretch: Option<(ShapeIx, usize)> = None;
    let columns = ["shape_id", "shape_pt_lat", "shape_pt_lon", "shape_pt_sequence"];
    tables.read(Table::Shapes, columns, 4, |[id, lat, lon, sequence]| {
        let shape = meter.intern(ids, required("shape_id", id)?)?;
        if shape.index() >= used {
            return Ok(());
        }
        let point = parse_point(lat, lon, sequence).inspect_err(|_| damaged[shape.index()] = true)?;
        let continues = |&(current, from): &(ShapeIx, usize)| {
            let points = &shapes[current.index()];
            current == shape
                && points.len() - from < 4096
                && points.last().is_some_and(|last| last.0.checked_add(1) == Some(point.0))
        };
        if !stretch.as_ref().is_some_and(continues) {
            if let Some((current, from)) = stretch {
                let points = &mut shapes[current.index()];
                let before = points.len();
                thin(points, from);
                meter.release((before - points.len()) * size_of::<(u32, Point)>());
            }
            stretch = Some((shape, shapes[shape.index()].len()));
        }
        meter.add(size_of_val(&point));
        shapes[shape.index()].push(point);
        Ok(())
    })?;
    let finish = |(mut points, damaged): (Points, bool)| {
        points.sort_by_key(|(sequence, _)| *sequence);
        let line: Vec<_> = points.into_iter().map(|(_, point)| point).filter(|_| !damaged).collect();
        simplify(&line, TOLERANCE_METRES).into_boxed_slice()
    };
    Ok(shapes.into_iter().zip(damaged).map(finish).collect())
}

fn parse_point(lat: &[u8], lon: &[u8], sequence: &[u8]) -> Result<(u32, Point), BadRow> {
    let bad_point = || BadRow::malformed("shape_pt_lat,shape_pt_lon", &[lat, lon].join(&b','), "degrees");
    let bad_sequence = || BadRow::malformed("shape_pt_sequence", sequence, "a whole number");
    Ok((whole_number(sequence).ok_or_else(bad_sequence)?, coordinates(lat, lon).ok_or_else(bad_point)?))
}

/// Simplifies a stretch at once. Its numbers are consecutive, so no later row can fall inside it.
fn thin(points: &mut Points, from: usize) {
    if points.len() - from > 2 {
        let first = points[from].0;
        let line: Vec<_> = points.drain(from..).map(|(_, point)| point).collect();
        points.extend((first..=u32::MAX).zip(simplify(&line, TOLERANCE_METRES)));
        points.shrink_to(points.len() * 2);
    }
}
