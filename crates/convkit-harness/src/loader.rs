//! Makes each step's example in other threads, while the steps before it train.

use std::ops::Range;
use std::sync::mpsc::sync_channel;
use std::thread::Scope;

/// The `--loaders` option, for a program that also has `--backend`.
#[derive(clap::Args, Clone, Copy)]
pub struct Loaders {
    /// Threads that prepare later steps while one trains. The default is 2 on a GPU, and otherwise 0.
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    #[arg(default_value_ifs([("backend", "wgpu", "2"), ("backend", "cuda", "2")]))]
    loaders: u8,
}

impl Loaders {
    /// Whether loading overlaps with training.
    pub fn run_ahead(self) -> bool {
        self.loaders > 0
    }

    /// `load` of each number in order. Each thread keeps a number or two ahead of the caller.
    pub fn load<'scope, T: Send + 'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        numbers: Range<usize>,
        load: impl Fn(usize) -> T + Clone + Send + 'scope,
    ) -> impl Iterator<Item = T> {
        let threads = usize::from(self.loaders);
        let start = |thread: usize| {
            let (sender, receiver) = sync_channel(1);
            let load = load.clone();
            // Sending fails once the training has stopped, which ends the thread.
            let mut own = numbers.clone().skip(thread).step_by(threads);
            scope.spawn(move || own.try_for_each(|number| sender.send(load(number))).is_ok());
            receiver
        };
        let queues: Vec<_> = (0..threads).map(start).collect();
        numbers.enumerate().map(move |(turn, number)| match threads {
            0 => load(number),
            _ => queues[turn % threads].recv().expect("a loader's thread has panicked"),
        })
    }
}

#[test]
fn steps_come_in_order_and_the_threads_stop_with_the_caller() {
    for loaders in [0, 3] {
        let squares: Vec<_> = std::thread::scope(|scope| {
            Loaders { loaders }.load(scope, 2..1000, |step| step * step).take(5).collect()
        });
        assert_eq!(squares, [4, 9, 16, 25, 36]);
    }
}
