//! Where a pass's time goes, from the times that the CPU kernels log.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Instant;

use log::{LevelFilter, Log, Metadata, Record};

/// Calls that are added up.
const CALLS: usize = 5;

/// Nanoseconds so far, for each operator.
struct Times(Mutex<BTreeMap<String, f64>>);

static TIMES: Times = Times(Mutex::new(BTreeMap::new()));

impl Log for Times {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "burn_convkit::times"
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata())
            && let [operator, "took", time, "ns"] =
                record.args().to_string().split(' ').collect::<Vec<_>>()[..]
            && let Ok(time) = time.parse::<f64>()
        {
            *self.0.lock().unwrap().entry(operator.into()).or_default() += time;
        }
    }

    fn flush(&self) {}
}

/// Each operator's share of the time of `call`, the largest first, and then the share outside them.
pub fn shares(call: impl Fn()) -> Vec<(String, f64)> {
    // It fails only if an earlier profile has set it.
    let _ = log::set_logger(&TIMES);
    log::set_max_level(LevelFilter::Trace);
    let start = Instant::now();
    (0..CALLS).for_each(|_| call());
    let total = start.elapsed().as_nanos() as f64;
    log::set_max_level(LevelFilter::Off);

    let times = std::mem::take(&mut *TIMES.0.lock().unwrap());
    let mut shares: Vec<_> = times.into_iter().map(|(name, time)| (name, time / total)).collect();
    shares.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let inside: f64 = shares.iter().map(|(_, share)| share).sum();
    shares.push(("outside".into(), 1.0 - inside));
    shares
}
