//! MPI's datatypes, lent to native descriptors. A descriptor is plain bytes, so it names its layout and cannot hold it.

use std::collections::BTreeMap;
use std::sync::Arc;

use canele_datatype::Layout;

use super::Native;
use crate::{Address, Class, Data, Error, Handle, Result, TypeHandle};

/// By handle.
pub(super) type Loans = BTreeMap<u32, Loan>;

#[derive(Default)]
pub(super) struct Loan {
    unreleased: usize,
    /// Several if the handle has been freed and used again.
    layouts: Vec<Arc<Layout>>,
}

/// Some elements of a datatype that has been lent.
#[derive(Clone, Copy)]
pub struct Typed {
    address: Address,
    count: usize,
    datatype: TypeHandle,
    layout: u64,
}

impl Native {
    /// `nm_mpi_nmad_data_get`
    pub fn lend_type(&self, data: Data) -> Result<Typed> {
        let checked = data.check(self.mpi()?)?;
        let (layout, mut loans) = (checked.layout(), self.loans.lock());
        let loan = loans.entry(data.datatype.bits()).or_default();
        loan.unreleased += 1;
        if loan.layouts.iter().all(|lent| lent.id() != layout.id()) {
            loan.layouts.push(layout.clone());
        }
        Ok(Typed {
            address: data.address,
            count: checked.count,
            datatype: data.datatype,
            layout: layout.id(),
        })
    }

    /// `nm_mpi_nmad_data_release`
    pub fn release_type(&self, datatype: TypeHandle) -> Result<()> {
        let mut loans = self.loans.lock();
        let unlent =
            || Error::new(Class::Type, "there is no call of nm_mpi_nmad_data_get for this to answer");
        let loan = loans.get_mut(&datatype.bits()).ok_or_else(unlent)?;
        loan.unreleased -= 1;
        if loan.unreleased == 0 {
            loans.remove(&datatype.bits());
        }
        Ok(())
    }

    /// The bytes that were described.
    pub fn typed_data(
        &self,
        Typed { address, count, datatype, layout }: Typed,
    ) -> Result<canele::raw::mail::Data> {
        let loans = self.loans.lock();
        let found =
            loans.get(&datatype.bits()).and_then(|loan| loan.layouts.iter().find(|lent| lent.id() == layout));
        let released = || {
            Error::new(Class::Type, "the descriptor's datatype has been released; do that after the transfer")
        };
        Ok(canele::raw::Buffer::new(address, count, found.ok_or_else(released)?).into())
    }
}
