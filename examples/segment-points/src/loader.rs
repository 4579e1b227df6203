//! Makes each step's example in other threads, while the steps before it train.

use std::sync::mpsc::sync_channel;
use std::thread::Scope;

/// `load(0)`, `load(1)` and so on below `count`, each thread a step or two ahead of the caller.
pub fn load_ahead<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    threads: usize,
    count: usize,
    load: impl Fn(usize) -> T + Clone + Send + 'scope,
) -> impl Iterator<Item = T> {
    let start = |first: usize| {
        let (sender, receiver) = sync_channel(1);
        let load = load.clone();
        // Sending fails once the training has stopped, which ends the thread.
        let mut steps = (first..count).step_by(threads);
        scope.spawn(move || steps.try_for_each(|step| sender.send(load(step))).is_ok());
        receiver
    };
    let queues: Vec<_> = (0..threads.min(count)).map(start).collect();
    (0..count).map_while(move |step| queues[step % threads].recv().ok())
}

#[test]
fn steps_come_in_order_and_the_threads_stop_with_the_caller() {
    let squares: Vec<_> = std::thread::scope(|scope| {
        load_ahead(scope, 3, 1000, |step| step * step).take(5).collect()
    });
    assert_eq!(squares, [0, 1, 4, 9, 16]);
}
