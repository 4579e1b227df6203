//! How close an automatic algorithm comes to the fastest one.

use convkit_geometry::conv::ConvGeometry;

use crate::conv::algorithm_name;
use crate::shapes::algorithm_sweep;

/// Prints a line for each shape, and a summary. `measure` gives the time in ms of each pass of each
/// algorithm. The argument `--all` adds those times, which are what cost models are fitted to.
pub fn compare_algorithms(
    fastest: fn(&ConvGeometry) -> ConvGeometry,
    mut measure: impl FnMut(&[ConvGeometry]) -> Vec<[f64; 3]>,
) {
    let all = std::env::args().any(|argument| argument == "--all");
    let mut excesses = [Vec::new(), Vec::new()];
    println!("automatic's time over the least, forward and for all three passes");
    for shape in algorithm_sweep() {
        let automatic = fastest(&shape.geometry());
        let algorithms = shape.geometry().algorithms();
        let times = measure(&algorithms);
        print!("{:72}{:7}", automatic.to_string(), algorithm_name(&automatic));
        for (passes, excesses) in [1, 3].into_iter().zip(&mut excesses) {
            let totals = || times.iter().map(|times| times[..passes].iter().sum::<f64>());
            let own =
                totals().zip(&algorithms).find(|(_, geometry)| **geometry == automatic).unwrap().0;
            excesses.push(own / totals().fold(own, f64::min));
            print!("{:6.2}", excesses[excesses.len() - 1]);
        }
        println!();
        for (geometry, times) in algorithms.iter().zip(&times).filter(|_| all) {
            println!("    {:7}{times:.4?}", algorithm_name(geometry));
        }
    }
    for (name, excesses) in ["forward", "all passes"].into_iter().zip(excesses) {
        let close = excesses.iter().filter(|&&excess| excess <= 1.1).count();
        let mean = excesses.iter().sum::<f64>() / excesses.len() as f64;
        let worst = excesses.iter().fold(1.0, |a: f64, &b| a.max(b));
        println!(
            "{name}: {close} of {} within 10%, mean {mean:.3}, worst {worst:.2}",
            excesses.len()
        );
    }
}
