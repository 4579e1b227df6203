//! The units of a file's coordinates, as its WKT or GeoTIFF records state them.

use crate::las_file::LasFile;
use crate::quantile::quantile;

const WKT_RECORD: u16 = 2112;
const GEOTIFF_KEYS_RECORD: u16 = 34735;
const GEOTIFF_NAMES_RECORD: u16 = 34737;

const MODEL_TYPE_KEY: u16 = 1024;
const GEOGRAPHIC_MODEL: u16 = 2;
const HORIZONTAL_UNIT_KEY: u16 = 3076;
const VERTICAL_UNIT_KEY: u16 = 4099;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Metre,
    /// The US survey foot too, which is longer by two parts in a million.
    Foot,
}

impl Length {
    pub fn in_metres(self) -> f64 {
        match self {
            Self::Metre => 1.0,
            Self::Foot => 0.3048,
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Metre => "metres",
            Self::Foot => "feet",
        }
    }
}

/// What a file states. Many state nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Units {
    geographic: bool,
    horizontal: Option<Length>,
    vertical: Option<Length>,
}

impl Units {
    pub fn of(file: &LasFile) -> Self {
        let text = |id| String::from_utf8_lossy(file.projection_record(id).unwrap_or_default());
        let wkt = text(WKT_RECORD);
        if wkt.contains('[') {
            return Self::from_wkt(&wkt);
        }
        let keys = file.projection_record(GEOTIFF_KEYS_RECORD).unwrap_or_default();
        Self::from_geotiff(keys, &text(GEOTIFF_NAMES_RECORD))
    }

    pub fn in_all_axes(length: Length) -> Self {
        Self { horizontal: Some(length), ..Self::default() }
    }

    pub fn are_stated(&self) -> bool {
        self.horizontal.is_some()
    }

    /// These units, or where they are not stated, those of another file of the same survey.
    pub fn or(self, other: Self) -> Self {
        if self.are_stated() {
            return self;
        }
        Self { horizontal: other.horizontal, vertical: self.vertical.or(other.vertical), ..self }
    }

    pub fn horizontal(&self) -> Length {
        self.horizontal.unwrap_or(Length::Metre)
    }

    pub fn vertical(&self) -> Length {
        self.vertical.unwrap_or(self.horizontal())
    }

    /// Whether x and y are longitude and latitude. Where the file does not say, its shape does:
    /// a tile in degrees is a needle, far higher than it is wide.
    pub fn are_degrees(&self, positions: &[[f64; 3]]) -> bool {
        let low = quantile(positions, 0.05);
        let high = quantile(positions, 0.95);
        let on_the_globe = [low, high].iter().all(|[x, y, _]| x.abs().max(y.abs()) <= 360.0);
        let width = f64::max(high[0] - low[0], high[1] - low[1]);
        let height = high[2] - low[2];
        on_the_globe && (self.geographic || (width < 1.0 && height > 10.0 * width))
    }

    fn from_wkt(wkt: &str) -> Self {
        let wkt = wkt.to_lowercase();
        let vertical_start =
            ["vert_cs[", "vertcs[", "vertcrs["].iter().find_map(|key| wkt.find(key));
        let (horizontal, vertical) = wkt.split_at(vertical_start.unwrap_or(wkt.len()));
        let names_any = |keys: [&str; 2]| keys.iter().any(|key| horizontal.contains(key));
        let geographic = names_any(["geogcs[", "geogcrs["]) && !names_any(["projcs[", "projcrs["]);
        Self { geographic, horizontal: axis_unit(horizontal), vertical: axis_unit(vertical) }
    }

    fn from_geotiff(keys: &[u8], names: &str) -> Self {
        let length = |key| match geotiff_value(keys, key)? {
            9001 => Some(Length::Metre),
            9002 | 9003 => Some(Length::Foot),
            _ => None,
        };
        // Some writers give no unit, only a name such as "NAD83 / Texas Central (ftUS)".
        let name = names.split(['|', '+']).next().unwrap_or_default();
        Self {
            geographic: geotiff_value(keys, MODEL_TYPE_KEY) == Some(GEOGRAPHIC_MODEL),
            horizontal: length(HORIZONTAL_UNIT_KEY)
                .or(name.contains("(ft").then_some(Length::Foot)),
            vertical: length(VERTICAL_UNIT_KEY),
        }
    }
}

/// The last unit in a system's lower-case WKT. Earlier ones are those of its ellipsoid and angles.
fn axis_unit(wkt: &str) -> Option<Length> {
    // A bound system ends with another system, which is not that of the points.
    let own = wkt.split("targetcrs[").next()?;
    let name = own.rsplit_once("unit[")?.1.split('"').nth(1)?;
    if ["foot", "feet", "ft"].iter().any(|word| name.contains(word)) {
        Some(Length::Foot)
    } else {
        name.starts_with('m').then_some(Length::Metre)
    }
}

/// After a header of the same size, each entry is four numbers: key, place, count and value.
fn geotiff_value(keys: &[u8], key: u16) -> Option<u16> {
    let entry = keys.chunks_exact(8).skip(1).find(|entry| entry[..2] == key.to_le_bytes())?;
    Some(u16::from_le_bytes([entry[6], entry[7]]))
}

#[cfg(test)]
mod tests {
    use super::Length::{Foot, Metre};
    use super::*;

    fn lengths(units: Units) -> [Length; 2] {
        assert!(!units.geographic);
        [units.horizontal(), units.vertical()]
    }

    fn keys(entries: &[[u16; 2]]) -> Vec<u8> {
        let header = [1, 1, 0, entries.len() as u16];
        let entries = entries.iter().flat_map(|&[key, value]| [key, 0, 1, value]);
        header.into_iter().chain(entries).flat_map(u16::to_le_bytes).collect()
    }

    #[test]
    fn wkt_of_either_version_gives_its_units() {
        let globe = r#"GEOGCS["NAD83",UNIT["degree",0.01745]]"#;
        let plane = format!(r#"PROJCS["State",{globe},UNIT["US survey foot",0.3048006]]"#);
        let compound = format!(r#"COMPD_CS["",{plane},VERT_CS["NAVD88",UNIT["metre",1]]]"#);
        let second = r#"PROJCRS["State",BASEGEOGCRS["NAD83",LENGTHUNIT["metre",1]],
            AXIS["x",east,LENGTHUNIT["foot",0.3048]]]"#;
        assert!(Units::from_wkt(globe).geographic);
        assert_eq!(lengths(Units::from_wkt(&plane)), [Foot, Foot]);
        assert_eq!(lengths(Units::from_wkt(&compound)), [Foot, Metre]);
        assert_eq!(lengths(Units::from_wkt(second)), [Foot, Foot]);
    }

    #[test]
    fn geotiff_gives_its_units_by_key_or_by_name() {
        assert!(Units::from_geotiff(&keys(&[[1024, 2]]), "").geographic);
        let mixed = keys(&[[1024, 1], [3076, 9001], [4099, 9003]]);
        assert_eq!(lengths(Units::from_geotiff(&mixed, "")), [Metre, Foot]);
        assert_eq!(lengths(Units::from_geotiff(&[], "Texas Central (ftUS)|")), [Foot, Foot]);
        assert_eq!(lengths(Units::from_geotiff(&[], "")), [Metre, Metre]);
    }

    #[test]
    fn a_small_object_and_a_wrong_label_are_not_taken_for_degrees() {
        let unstated = Units::default();
        assert!(unstated.are_degrees(&[[4.86, 52.35, 0.0], [4.87, 52.36, 20.0]]));
        assert!(!unstated.are_degrees(&[[0.0, 0.0, 0.0], [0.1, 0.1, 0.3]]));
        let stated = Units { geographic: true, ..Units::default() };
        assert!(stated.are_degrees(&[[4.0, 52.0, 0.0], [6.0, 53.0, 1.0]]));
        assert!(!stated.are_degrees(&[[119e3, 485e3, 0.0], [120e3, 486e3, 20.0]]));
    }
}
