//! hwloc 2, opened at run time, for the one question of which parts a machine has.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;

use canele_base::settings::Level;
use canele_base::{Result, VendorLibrary};

use self::sys::hwloc_obj;
use super::Part;
use crate::error;

/// What is used of `hwloc.h`. A test holds it to the header.
#[allow(non_camel_case_types, dead_code)]
mod sys {
    use super::{c_int, c_uint, c_void};

    #[repr(C)]
    pub struct hwloc_obj {
        pub type_: c_int,
        pub subtype: *mut c_void,
        pub os_index: c_uint,
        unread: [u64; 20],
        pub cpuset: *const c_void,
    }

    unsafe extern "C" {
        pub fn hwloc_get_api_version() -> c_uint;
        pub fn hwloc_topology_init(topology: *mut *mut c_void) -> c_int;
        pub fn hwloc_topology_load(topology: *mut c_void) -> c_int;
        pub fn hwloc_topology_destroy(topology: *mut c_void);
        pub fn hwloc_get_type_depth(topology: *mut c_void, kind: c_int) -> c_int;
        pub fn hwloc_get_obj_by_depth(topology: *mut c_void, depth: c_int, index: c_uint) -> *mut hwloc_obj;
        pub fn hwloc_bitmap_next(bitmap: *const c_void, previous: c_int) -> c_int;
    }
}

canele_base::functions! {
    struct Functions from sys {
        version = hwloc_get_api_version() -> c_uint;
        init = hwloc_topology_init(*mut *mut c_void) -> c_int;
        load = hwloc_topology_load(*mut c_void) -> c_int;
        destroy = hwloc_topology_destroy(*mut c_void);
        depth = hwloc_get_type_depth(*mut c_void, c_int) -> c_int;
        object = hwloc_get_obj_by_depth(*mut c_void, c_int, c_uint) -> *mut hwloc_obj;
        next = hwloc_bitmap_next(*const c_void, c_int) -> c_int;
    }
}

/// A topology that has been loaded.
pub(super) struct Hwloc {
    functions: Functions,
    topology: *mut c_void,
}

impl Hwloc {
    /// Opens `name`, a soname or a path, and has it explore the machine.
    pub fn load(name: &str) -> Result<Self> {
        // SAFETY: it is the system's hwloc, or the one that the user named.
        let functions = Functions::find(&unsafe { VendorLibrary::open(name) }?)?;
        // SAFETY: it has no preconditions.
        let major = unsafe { (functions.version)() } >> 16;
        if major != 2 {
            return Err(error(format!("{name} is hwloc {major}, not 2")));
        }
        let (mut topology, failure) = (ptr::null_mut(), || error(format!("{name} cannot read this machine")));
        // SAFETY: it is given room for a handle.
        if unsafe { (functions.init)(&raw mut topology) } != 0 {
            return Err(failure());
        }
        let hwloc = Self { functions, topology };
        // SAFETY: the topology is initialised, and has not been loaded.
        if unsafe { (functions.load)(topology) } == 0 { Ok(hwloc) } else { Err(failure()) }
    }

    /// The parts of a level, in logical order.
    pub fn parts(&self, level: Level) -> Vec<Part> {
        let Functions { depth, object, next, .. } = self.functions;
        // SAFETY: the topology is loaded, and each level is a type of hwloc's.
        let depth = unsafe { depth(self.topology, level as c_int) };
        // SAFETY: an object lives as long as its topology. For a depth or an index that has none, the answer is null.
        let objects = (0..).map_while(|index| unsafe { object(self.topology, depth, index).as_ref() });
        let describe = |object: &hwloc_obj| {
            // SAFETY: an object of any of these levels has a set of processors.
            let after = |previous| Some(unsafe { next(object.cpuset, previous) }).filter(|&found| found >= 0);
            let processors = std::iter::successors(after(-1), |&previous| after(previous));
            let processors = processors.map(|processor| processor as usize).collect();
            Part { os_index: Some(object.os_index as usize), processors }
        };
        objects.map(describe).collect()
    }
}

impl Drop for Hwloc {
    fn drop(&mut self) {
        // SAFETY: the topology is initialised, and no object of it is borrowed.
        unsafe { (self.functions.destroy)(self.topology) };
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    #[test]
    fn the_declarations_agree_with_the_header() {
        let mut claims = canele_base::Claims::default();
        claims.offset("struct hwloc_obj", "os_index", offset_of!(hwloc_obj, os_index));
        claims.offset("struct hwloc_obj", "cpuset", offset_of!(hwloc_obj, cpuset));
        for level in (0..32).filter_map(Level::of_hwloc) {
            claims.number(&format!("HWLOC_OBJ_{level:?}").to_uppercase(), level as i128);
        }
        claims.check(&["hwloc.h"], Some("hwloc"), "libhwloc-dev");
    }
}
