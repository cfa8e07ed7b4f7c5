//! `pioman.h`

use std::sync::atomic::{AtomicU16, Ordering};

use canele::raw::Numbering;

use super::{List, Out, given, runtime, status, value};

/// `piom_cond_t`
#[repr(transparent)]
struct Condition(AtomicU16);

#[unsafe(no_mangle)]
extern "C" fn piom_cond_init(condition: Out<Condition>, bits: u16) {
    status(|| condition.set(|| Ok(Condition(bits.into()))));
}

#[unsafe(no_mangle)]
extern "C" fn piom_cond_signal(condition: Option<&Condition>, bits: u16) {
    status(|| {
        // A waiter may free it from here on.
        given(condition, "the condition")?.0.fetch_or(bits, Ordering::Release);
        runtime().into_iter().for_each(|runtime| runtime.lock().wake());
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn piom_cond_test(condition: Option<&Condition>, mask: u16) -> u16 {
    value(0, || Ok(given(condition, "the condition")?.0.load(Ordering::Acquire) & mask))
}

#[unsafe(no_mangle)]
extern "C" fn piom_cond_wait(condition: Option<&Condition>, mask: u16) {
    status(|| {
        let Condition(bits) = given(condition, "the condition")?;
        let is_set = || bits.load(Ordering::Acquire) & mask != 0;
        while !is_set() {
            match runtime() {
                Ok(runtime) => runtime.wait_for_mail(|_| is_set().then_some(())),
                Err(_) => std::thread::yield_now(),
            }
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn piom_ltask_set_bound_thread_indexes(kind: i32, indexes: List<i32>, count: i32) -> i32 {
    status(|| {
        Ok(runtime()?.bind_progress_thread(kind, Numbering::Logical, indexes.first(count, "indexes")?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn piom_ltask_set_bound_thread_os_indexes(kind: i32, indexes: List<i32>, count: i32) -> i32 {
    status(|| Ok(runtime()?.bind_progress_thread(kind, Numbering::Os, indexes.first(count, "indexes")?)?))
}

/// A runtime's workers may call it before the job has started, and after it has ended.
#[unsafe(no_mangle)]
extern "C" fn piom_ltask_schedule(_point: i32) -> i32 {
    status(|| {
        runtime().into_iter().for_each(|runtime| _ = runtime.poll_mail(|_| Some(())));
        Ok(())
    })
}
