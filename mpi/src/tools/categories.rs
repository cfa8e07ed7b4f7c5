//! Categories: one of all the settings, and one of all the counters. They never change.

use canele_base::Counter;

use super::control::VARIABLES;
use super::{Result, at, check, index_where};
use crate::Process;

/// It holds the first so many variables of each kind.
struct Category {
    name: &'static str,
    meaning: &'static str,
    controls: usize,
    counters: usize,
}

fn all() -> [Category; 2] {
    let (controls, counters) = (VARIABLES.len(), Counter::ALL.len());
    [
        Category { name: "settings", meaning: "What environment variables set.", controls, counters: 0 },
        Category { name: "counters", meaning: "What this process has done.", controls: 0, counters },
    ]
}

fn list(process: &Process, index: i32, indices: &mut [i32], count: fn(&Category) -> usize) -> Result<()> {
    let count = count(at(process, &all(), index)?);
    indices.iter_mut().take(count).zip(0..).for_each(|(place, member)| *place = member);
    Ok(())
}

/// `MPI_T_category_get_num`
pub fn t_category_get_num(process: &Process) -> Result<i32> {
    check(process).map(|()| all().len() as i32)
}

/// `MPI_T_category_get_index`
pub fn t_category_get_index(process: &Process, name: &[u8]) -> Result<i32> {
    index_where(process, &all(), |category| category.name.as_bytes() == name)
}

/// `MPI_T_category_get_info`
pub fn t_category_get_info(
    process: &Process,
    index: i32,
) -> Result<(&'static str, &'static str, i32, i32, i32)> {
    let Category { name, meaning, controls, counters } = *at(process, &all(), index)?;
    Ok((name, meaning, controls as i32, counters as i32, 0))
}

/// `MPI_T_category_get_num_events`
pub fn t_category_get_num_events(process: &Process, index: i32) -> Result<i32> {
    at(process, &all(), index).map(|_| 0)
}

/// `MPI_T_category_get_cvars`
pub fn t_category_get_cvars(process: &Process, index: i32, indices: &mut [i32]) -> Result<()> {
    list(process, index, indices, |category| category.controls)
}

/// `MPI_T_category_get_pvars`
pub fn t_category_get_pvars(process: &Process, index: i32, indices: &mut [i32]) -> Result<()> {
    list(process, index, indices, |category| category.counters)
}

/// `MPI_T_category_get_categories`
pub fn t_category_get_categories(process: &Process, index: i32, indices: &mut [i32]) -> Result<()> {
    list(process, index, indices, |_| 0)
}

pub use t_category_get_categories as t_category_get_events;

/// `MPI_T_category_changed`
pub fn t_category_changed(process: &Process) -> Result<i32> {
    check(process).map(|()| 0)
}
