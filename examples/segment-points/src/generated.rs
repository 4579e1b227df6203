//! Streets to train on when there are no real ones.

use std::f64::consts::TAU;
use std::io::Cursor;

use anyhow::Result;
use fastrand::Rng;
use las::point::Classification::{self, Building, Ground, HighVegetation, Unclassified};

const SIDE: f64 = 48.0;
/// Points on each square metre of a surface.
const DENSITY: f64 = 8.0;

struct Scene<'a> {
    rng: &'a mut Rng,
    slope: f64,
    points: Vec<las::Point>,
}

/// A LAS file of a sloping road along x, with cars on it, trees beside it and houses behind them.
pub fn street(rng: &mut Rng) -> Result<Vec<u8>> {
    let mut scene = Scene { slope: 0.06 * (rng.f64() - 0.5), rng, points: Vec::new() };
    scene.sheet([0.0; 3], [SIDE, 0.0, 0.0], [0.0, SIDE, 0.0], Ground);
    for (house_y, tree_y, car_y) in [(2.0, 16.0, 20.0), (35.0, 32.0, 26.0)] {
        for lot in [1.0, 17.0, 33.0] {
            let size =
                [scene.between(8.0, 13.0), scene.between(7.0, 11.0), scene.between(4.0, 13.0)];
            scene.block([lot, house_y, 0.0], size, Building);
            let tree_x = lot + scene.between(2.0, 12.0);
            let car_x = lot + scene.between(0.0, 9.0);
            scene.tree([tree_x, tree_y]);
            scene.block([car_x, car_y, 0.3], [4.2, 1.8, 1.2], Unclassified);
        }
    }
    let mut writer = las::Writer::new(Cursor::new(Vec::new()), las::Header::default())?;
    for point in scene.points {
        writer.write_point(point)?;
    }
    Ok(writer.into_inner()?.into_inner())
}

impl Scene<'_> {
    fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.rng.f64()
    }

    fn add(&mut self, [x, y, z]: [f64; 3], classification: Classification) {
        let z = z + self.slope * x + self.between(-0.03, 0.03);
        self.points.push(las::Point { x, y, z, classification, ..Default::default() });
    }

    /// A rectangle with sides along two of the axes.
    fn sheet(&mut self, corner: [f64; 3], u: [f64; 3], v: [f64; 3], class: Classification) {
        for _ in 0..(DENSITY * u.iter().sum::<f64>() * v.iter().sum::<f64>()) as usize {
            let a = self.rng.f64();
            let b = self.rng.f64();
            self.add([0, 1, 2].map(|axis| corner[axis] + a * u[axis] + b * v[axis]), class);
        }
    }

    /// Four walls and a roof.
    fn block(
        &mut self,
        corner @ [x, y, z]: [f64; 3],
        [length, width, height]: [f64; 3],
        class: Classification,
    ) {
        let along = [length, 0.0, 0.0];
        let across = [0.0, width, 0.0];
        let up = [0.0, 0.0, height];
        self.sheet([x, y, z + height], along, across, class);
        for (corner, side) in [
            (corner, along),
            (corner, across),
            ([x, y + width, z], along),
            ([x + length, y, z], across),
        ] {
            self.sheet(corner, side, up, class);
        }
    }

    fn tree(&mut self, [x, y]: [f64; 2]) {
        let radius = self.between(1.5, 2.6);
        let trunk = self.between(2.0, 5.0);
        self.sheet([x, y, 0.5], [0.6, 0.0, 0.0], [0.0, 0.0, trunk], HighVegetation);
        for _ in 0..(60.0 * radius * radius) as usize {
            let angle = self.between(0.0, TAU);
            let rise = self.between(-1.0, 1.0);
            let reach = radius * self.between(0.5, 1.0);
            let ring = reach * (1.0 - rise * rise).sqrt();
            self.add(
                [x + ring * angle.cos(), y + ring * angle.sin(), trunk + radius + reach * rise],
                HighVegetation,
            );
        }
    }
}
