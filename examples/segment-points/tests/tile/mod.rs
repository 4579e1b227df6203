//! Small LAS files to run the program on.

use std::path::Path;

use las::Point;
use las::point::Classification::{Building, CreatedNeverClassified, Ground};

/// The northing of the tiles, as in UTM.
pub const NORTH: f64 = 5_800_000.0;

#[derive(Clone)]
pub struct Tile {
    pub header: las::Builder,
    pub points: Vec<Point>,
}

impl Tile {
    /// Ground with a raised roof on it, in metres.
    pub fn new(roof_from: u16) -> Self {
        let mut header = las::Builder::from((1, 4));
        header.transforms.y.offset = NORTH;
        let point = |i: u16| {
            let on_roof = (roof_from..roof_from + 15).contains(&(i % 40));
            Point {
                x: 0.4 * f64::from(i % 40),
                y: NORTH + 0.4 * f64::from(i / 40),
                z: if on_roof { 6.0 } else { 0.0 },
                classification: if on_roof { Building } else { Ground },
                intensity: i,
                ..Default::default()
            }
        };
        Self { header, points: (0..40 * 40).map(point).collect() }
    }

    /// A strip of 90 m with hills, whose classes are noise, so that a network's answers are close calls.
    pub fn rolling(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let point = |_| {
            let [x, y] = [90.0 * rng.f64(), 20.0 * rng.f64()];
            let z = 2.0 * (x / 5.0).sin() + 2.0 * rng.f64();
            let classification = if rng.bool() { Building } else { Ground };
            Point { x, y: NORTH + y, z, classification, ..Default::default() }
        };
        Self { points: (0..4000).map(point).collect(), ..Self::new(0) }
    }

    pub fn unclassified(mut self) -> Self {
        self.points.iter_mut().for_each(|point| point.classification = CreatedNeverClassified);
        self
    }

    pub fn empty() -> Self {
        Self { points: Vec::new(), ..Self::new(0) }
    }

    /// In point format 6, which has eight bits for the class.
    pub fn extended(mut self) -> Self {
        self.header.point_format = las::point::Format::new(6).unwrap();
        for point in &mut self.points {
            point.gps_time = Some(0.0);
        }
        self
    }

    pub fn stating(mut self, wkt: &str) -> Self {
        self.header.vlrs.push(las::Vlr {
            user_id: "LASF_Projection".into(),
            record_id: 2112,
            description: String::new(),
            data: wkt.into(),
        });
        self
    }

    pub fn stating_nothing(mut self) -> Self {
        self.header.vlrs.clear();
        self
    }

    /// The same place, with x and y in feet and heights still in metres.
    pub fn in_feet(mut self) -> Self {
        for point in &mut self.points {
            point.x /= 0.3048;
            point.y = NORTH + (point.y - NORTH) / 0.3048;
        }
        self.stating(r#"COMPD_CS["",PROJCS["",UNIT["foot",0.3048]],VERT_CS["",UNIT["metre",1]]]"#)
    }

    /// In longitude and latitude, without a record that says so.
    pub fn in_degrees(mut self) -> Self {
        let fine = las::Transform { scale: 1e-7, offset: 0.0 };
        self.header.transforms.x = fine;
        self.header.transforms.y = fine;
        for point in &mut self.points {
            point.x = 4.9 + point.x / 68e3;
            point.y = 52.4 + (point.y - NORTH) / 111e3;
        }
        self
    }

    pub fn write(self, path: &Path) {
        let mut writer = las::Writer::from_path(path, self.header.into_header().unwrap()).unwrap();
        for point in self.points {
            writer.write_point(point).unwrap();
        }
        writer.close().unwrap();
    }
}

pub fn read_points(path: &Path) -> Vec<Point> {
    let points = las::Reader::from_path(path).unwrap().read_all().unwrap();
    points.points().map(Result::unwrap).collect()
}
