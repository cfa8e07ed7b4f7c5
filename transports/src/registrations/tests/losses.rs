//! Each way in which memory goes, after which the same addresses must send their new contents.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test releases only memory that it has got")]

use std::ffi::{CString, c_void};
use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::sync::mpsc;
use std::thread;

use libc::*;

use super::card::host;
use super::*;
use crate::registrations::Access;

/// `replace` puts new pages at some or all of the `LEN` bytes that it is given.
fn survives(cache: &mut Cache, replace: impl FnOnce(*mut c_void)) {
    let start = map(LEN);
    cache.learn(start, LEN);
    replace(start as _);
    cache.learn(start, LEN);
}

#[test]
fn unmapped_memory() {
    under(SAFE, |cache| unsafe {
        survives(cache, |at| assert!(munmap(at, LEN) == 0 && map_at(at as usize, LEN)));
        survives(cache, |at| assert!(syscall(SYS_munmap, at, LEN) == 0 && map_at(at as usize, LEN)));
        survives(cache, |at| {
            assert_eq!(mmap(at.add(LEN / 2), 1, READ_WRITE, OWN | MAP_FIXED, -1, 0), at.add(LEN / 2))
        });
        // A length is rounded up to whole pages.
        let start = map(LEN);
        cache.learn(start + 100, LEN - 100);
        assert!(munmap(start as _, 1) == 0 && map_at(start, 1));
        cache.learn(start + 100, LEN - 100);
    });
}

#[test]
fn moved_and_discarded_memory() {
    under(SAFE, |cache| unsafe {
        let (fixed, stays) = (MREMAP_MAYMOVE | MREMAP_FIXED, MREMAP_MAYMOVE | MREMAP_DONTUNMAP);
        survives(cache, |at| {
            assert!(mremap(at, LEN, LEN, fixed, map(LEN)) != MAP_FAILED && map_at(at as _, LEN))
        });
        survives(cache, |at| assert_eq!(mremap(map(LEN) as _, LEN, LEN, fixed, at), at));
        survives(cache, |at| assert_ne!(mremap(at, LEN, LEN, stays, 0_usize), MAP_FAILED));
        survives(cache, |at| assert!(mremap(at, LEN, LEN / 2, 0) == at && mremap(at, LEN / 2, LEN, 0) == at));
        survives(cache, |at| assert_eq!(madvise(at.add(LEN / 2), 1, MADV_DONTNEED), 0));
    });
}

#[test]
fn a_mapping_of_which_a_part_is_cached_can_still_grow() {
    under(SAFE, |cache| {
        let start = map(3 * LEN);
        cache.learn(start + LEN, LEN);
        assert_ne!(unsafe { mremap(start as _, 3 * LEN, 30 * LEN, MREMAP_MAYMOVE) }, MAP_FAILED);
    });
}

#[test]
fn a_heap_that_shrinks() {
    under(SAFE, |cache| unsafe {
        let start = sbrk(LEN as isize);
        cache.learn(start as usize, LEN);
        assert!(sbrk(-(LEN as isize)) == start.add(LEN) && sbrk(LEN as isize) == start);
        cache.learn(start as usize, LEN);
        assert!(brk(start) == 0 && brk(start.add(LEN)) == 0);
        cache.learn(start as usize, LEN);
    });
}

#[test]
fn blocks_that_malloc_maps() {
    under(SAFE, |cache| unsafe {
        assert_eq!(mallopt(M_MMAP_THRESHOLD, 4096), 1);
        let block = allocate(4 * LEN);
        cache.learn(block + LEN, LEN);
        free(block as _);
        assert_eq!(allocate(4 * LEN), block);
        cache.learn(block + LEN, LEN);
        assert_eq!(realloc(black_box(realloc(block as _, 4096)), 4 * LEN) as usize, block);
        cache.learn(block + LEN, LEN);
    });
}

#[test]
fn blocks_of_the_heap() {
    under(CACHING, |cache| unsafe {
        assert_eq!(mallopt(M_MMAP_MAX, 0), 1);
        let keeps_all = env::var(POLICY).unwrap() == "mallopt";
        let block = allocate(4 * LEN);
        cache.learn(block + LEN, LEN);
        // It is at the top, so `free` trims it.
        free(block as _);
        assert_eq!(allocate(4 * LEN), block);
        assert_eq!(cache.send(block + LEN, LEN), usize::from(!keeps_all));
        // Now it is not, and only `malloc_trim` does. Under mallopt that is the danger of which it warns, and
        // the proof that this card notices a stale registration.
        assert!(allocate(4 * LEN) > block);
        free(block as _);
        malloc_trim(0);
        assert_eq!(allocate(4 * LEN), block);
        assert_eq!(cache.sends_new(block + LEN, LEN), !keeps_all);
    });
}

#[test]
fn freeing_a_neighbour_is_no_loss() {
    under(CACHING, |cache| {
        let [before, block, after, _] = [20_000; 4].map(allocate);
        cache.learn(block, 20_000);
        [before, after].into_iter().for_each(|block| unsafe { free(block as _) });
        assert_eq!(cache.send(block, 20_000), 0);
    });
}

#[test]
fn the_stack_of_a_thread_that_has_ended() {
    under(SAFE, |cache| {
        let on_stack = |cache: &mut Cache| {
            let mut bytes = [0_u8; 2 * LEN];
            let start = black_box(bytes.as_mut_ptr()) as usize;
            cache.learn(start, LEN);
            start
        };
        let [first, second] =
            [(); 2].map(|()| thread::scope(|scope| scope.spawn(|| on_stack(cache)).join().unwrap()));
        assert_eq!(first, second);
    });
}

#[test]
fn the_data_of_a_library_that_was_closed() {
    under(SAFE, |cache| unsafe {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("data.c"), format!("char data[2 * {LEN}];")).unwrap();
        let mut cc = Command::new("cc");
        assert!(cc.args(["-shared", "-fPIC", "data.c"]).current_dir(&folder).status().unwrap().success());
        let path = CString::new(format!("{}/a.out", folder.path().display())).unwrap();
        let [first, second] = [(); 2].map(|()| {
            let library = dlopen(path.as_ptr(), RTLD_NOW);
            let start = dlsym(library, c"data".as_ptr()) as usize + LEN;
            cache.learn(start, LEN);
            assert_eq!(dlclose(library), 0);
            start
        });
        assert_eq!(first, second);
    });
}

#[test]
fn files_and_shared_memory_are_never_cached() {
    under(CACHING, |cache| unsafe {
        let file = tempfile::tempfile().unwrap();
        file.set_len(LEN as u64).unwrap();
        for flags in [MAP_SHARED, MAP_PRIVATE, MAP_SHARED | MAP_ANONYMOUS] {
            // The first half is our own.
            let start = map(LEN);
            mmap((start + LEN / 2) as _, LEN / 2, READ_WRITE, flags | MAP_FIXED, file.as_raw_fd(), 0);
            assert_eq!(cache.send(start, LEN), 1);
            file.set_len(0).and_then(|()| file.set_len(LEN as u64)).unwrap();
            assert_eq!((cache.send(start, LEN), cache.registrar.live()), (1, 0));
        }
    });
}

/// The kernel tells userfaultfd nothing of what `SHM_REMAP` replaces.
#[test]
fn segments_that_are_attached_and_detached() {
    under(&[Pukabi], |cache| unsafe {
        let start = map(LEN);
        cache.learn(start, LEN);
        let segment = shmget(IPC_PRIVATE, LEN, 0o600);
        let attached = shmat(segment, start as _, SHM_REMAP);
        shmctl(segment, IPC_RMID, null_mut());
        assert_eq!((attached as usize, cache.send(start, LEN)), (start, 1));
        assert!(shmdt(attached) == 0 && map_at(start, LEN));
        cache.learn(start, LEN);
    });
}

/// This card's pages go to the child at the parent's next write, as a real one's did before Linux 5.12.
#[test]
fn a_fork() {
    under(CACHING, |cache| unsafe {
        let block = allocate(LEN);
        cache.learn(block, LEN);
        let child = fork();
        if child == 0 {
            // No monitor answers here, so this would hang if the child's memory were watched.
            free(block as _);
            let start = map(LEN);
            _exit((cache.send(start, LEN) + cache.send(start, LEN)) as i32);
        }
        cache.learn(block, LEN);
        let mut status = 0;
        assert_eq!((waitpid(child, &mut status, 0), status), (child, 2 << 8));
    });
}

#[test]
fn a_registration_in_use_outlasts_its_entry_and_an_idle_one_is_tidied_away() {
    under(SAFE, |cache| unsafe {
        let start = map(2 * LEN);
        cache.learn(start, 2 * LEN);
        (start as *mut u8).write_bytes(0xee, LEN);
        let lease = cache.lease(host(start, LEN), Access::Send).unwrap();
        assert!(munmap((start + LEN) as _, LEN) == 0 && map_at(start + LEN, LEN));
        cache.learn(start + LEN, LEN);
        assert!(cache.reads(&lease, host(start, LEN), 0xee) && cache.registrar.live() == 2);
        cache.release(lease);
        assert_eq!((cache.registrar.live(), munmap(start as _, 2 * LEN)), (1, 0));
        while cache.registrar.live() > 0 {
            cache.tidy();
            thread::yield_now();
        }
    });
}

/// The addresses are free again before `munmap` has returned, and before the kernel has sent its event.
#[test]
fn memory_that_another_thread_is_still_unmapping() {
    under(SAFE, |cache| {
        let (ask, asked) = mpsc::channel();
        let (answer, answered) = mpsc::channel();
        thread::spawn(move || {
            asked.iter().try_for_each(|start: usize| answer.send(unsafe { munmap(start as _, 4096) }))
        });
        ask.send(map(4096)).map(|()| answered.recv()).unwrap().unwrap();
        let start = map(4096);
        for _ in 0..500 {
            cache.send(start, 4096);
            ask.send(start).unwrap();
            while !map_at(start, 4096) {
                thread::yield_now();
            }
            cache.send(start, 4096);
            assert_eq!(answered.recv(), Ok(0));
        }
    });
}

#[test]
fn threads_that_allocate_send_and_free_at_once_with_a_cache_each() {
    under(SAFE, |_| {
        let run = |seed| {
            let (mut dice, (mut cache, _)) =
                (fastrand::Rng::with_seed(seed), start(Card::default(), usize::MAX));
            for _ in 0..150 {
                let len = dice.usize(4096..LEN);
                let block = allocate(len);
                for _ in 0..3 {
                    let offset = dice.usize(..len);
                    cache.send(block + offset, dice.usize(1..=len - offset));
                }
                unsafe { (free(block as _), dice.bool().then(|| malloc_trim(0))) };
            }
        };
        thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || run(seed))));
    });
}
