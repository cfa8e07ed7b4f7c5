//! Data representations: what becomes of a buffer's items in a file.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use canele::raw::zeroed;
use canele_datatype::Datatype;

use crate::arguments::Checked;
use crate::constants::{MAX_DATAREP_STRING, SUCCESS};
use crate::datatypes::items::{self, Batch, Batches, Sizes};
use crate::datatypes::{Predefined, Type, external32, type_free};
use crate::{Class, Error, Mpi, Result, TypeHandle};

/// The arguments of a conversion function, by the standard's names.
#[expect(missing_docs, reason = "each is that argument")]
pub struct Conversion<'a> {
    /// Always host memory.
    pub userbuf: *mut u8,
    pub datatype: TypeHandle,
    /// It fits an `int`.
    pub count: i32,
    pub filebuf: &'a mut [u8],
    pub position: i64,
    pub extra_state: usize,
}

/// A program's function that converts items, and gives an error code.
pub type ConversionFunction = Arc<dyn Fn(Conversion<'_>) -> i32 + Send + Sync>;

/// A program's function that is given a predefined type and its extra state, and gives an error code and the
/// type's extent in the file.
pub type ExtentFunction = Arc<dyn Fn(TypeHandle, usize) -> (i32, i64) + Send + Sync>;

#[derive(Clone)]
pub(super) enum Representation {
    /// Also `internal`.
    Native,
    External32,
    Registered(Arc<Registered>),
}

pub(super) struct Registered {
    name: String,
    read: Option<ConversionFunction>,
    write: Option<ConversionFunction>,
    extent: ExtentFunction,
    extra_state: usize,
}

/// What one call of a conversion function covers.
struct Call {
    items: Range<usize>,
    /// Where they are among the bytes of the file.
    foreign: Range<usize>,
}

impl Representation {
    pub fn named(mpi: &Mpi, datarep: &[u8]) -> Result<Self> {
        let registered = || mpi.objects().files.representations.get(datarep).cloned();
        Self::predefined(datarep).or_else(registered).ok_or_else(|| {
            let allowed = "\"native\", \"internal\", \"external32\" or a name given to MPI_Register_datarep";
            let message = format!("datarep is \"{}\", but must be {allowed}", datarep.escape_ascii());
            Error::new(Class::UnsupportedDatarep, message)
        })
    }

    fn predefined(datarep: &[u8]) -> Option<Self> {
        match datarep {
            b"native" | b"NATIVE" | b"internal" | b"INTERNAL" => Some(Self::Native),
            b"external32" | b"EXTERNAL32" => Some(Self::External32),
            _ => None,
        }
    }

    /// A type as it lies in a file.
    pub fn in_file(&self, definition: &Type) -> Result<Datatype> {
        match self {
            Self::Native => Ok(definition.datatype.clone()),
            Self::External32 => items::rebuilt(definition, external32::size_of_item),
            Self::Registered(registered) => items::rebuilt(definition, registered.sizes()),
        }
    }

    /// The bytes that a buffer becomes in a file; `None` if they are its own.
    pub fn encode(&self, mpi: &Mpi, data: &Checked<'_>) -> Result<Option<Vec<u8>>> {
        match self {
            Self::External32 => external32::encode(&mpi.runtime, data).map(Some),
            Self::Registered(registered) => {
                let Some(write) = &registered.write else { return Ok(None) };
                let mut encoded = zeroed(items::size(&data.definition, data.count, registered.sizes())?)?;
                registered.convert(mpi, write, data, &mut encoded, false)?;
                Ok(Some(encoded))
            }
            Self::Native => Ok(None),
        }
    }

    /// Room for the bytes of a file that would fill a buffer; `None` if they go straight there.
    pub fn room_for(&self, data: &Checked<'_>) -> Result<Option<Vec<u8>>> {
        let size = match self {
            Self::External32 => external32::size(&data.definition, data.count)?,
            Self::Registered(registered) if registered.read.is_some() => {
                items::size(&data.definition, data.count, registered.sizes())?
            }
            _ => return Ok(None),
        };
        Ok(Some(zeroed(size)?))
    }

    /// Stores in a buffer the whole items of what was read into such room, and tells how many bytes they take.
    pub fn decode(&self, mpi: &Mpi, encoded: &mut [u8], data: &Checked<'_>) -> Result<usize> {
        match self {
            Self::Registered(registered) => {
                registered.convert(mpi, registered.read.as_ref().expect("it gave room"), data, encoded, true)
            }
            _ => external32::decode(&mpi.runtime, encoded, data),
        }
    }
}

impl Registered {
    /// Asks the program once for each type.
    fn sizes(&self) -> impl Sizes {
        let mut known = HashMap::new();
        move |item: &'static Predefined| {
            let answer =
                known.entry(item.handle).or_insert_with(|| (self.extent)(item.handle, self.extra_state));
            match *answer {
                (SUCCESS, extent @ 1..) => Ok(extent as usize),
                (SUCCESS, extent) => Err(self.failure(format!("gave {} an extent of {extent}", item.name))),
                (code, _) => {
                    Err(self.failure(format!("returned the error {code} for the extent of {}", item.name)))
                }
            }
        }
    }

    /// Calls `function` on the whole items of `encoded`, and tells how many bytes they take in the buffer.
    fn convert(
        &self,
        mpi: &Mpi,
        function: &ConversionFunction,
        data: &Checked<'_>,
        encoded: &mut [u8],
        is_reading: bool,
    ) -> Result<usize> {
        let (calls, bytes) = self.plan(data, encoded.len())?;
        // The program may have freed its own handle since.
        let mut datatype = mpi.objects().types.handle_of(&data.definition)?;
        let failure =
            mpi.runtime.visit_on_host(data.buffer(), (data.count, data.layout()), is_reading, |userbuf| {
                let mut codes = calls.into_iter().map(|Call { items, foreign }| {
                    let (count, position) = (items.len() as i32, items.start as i64);
                    let (filebuf, extra_state) = (&mut encoded[foreign], self.extra_state);
                    function(Conversion { userbuf, datatype, count, filebuf, position, extra_state })
                });
                codes.find(|&code| code != SUCCESS)
            });
        // That fails only for a predefined handle, which was not made here.
        let _ = type_free(mpi, &mut datatype);
        match failure.map_err(Error::of_buffer)? {
            Some(code) => Err(self.failure(format!("returned the error {code} from a conversion"))),
            None => Ok(bytes),
        }
    }

    /// The fewest calls for the items that fit in `available` bytes of the file, and their bytes in the buffer.
    fn plan(&self, data: &Checked<'_>, available: usize) -> Result<(Vec<Call>, usize)> {
        const MOST: usize = i32::MAX as usize;
        let mut batches = Batches::new(&data.definition, data.count, available, self.sizes());
        let (mut calls, mut bytes) = (Vec::<Call>::new(), 0);
        while let Some(Batch { items, native, foreign, .. }) = batches.next(MOST)? {
            bytes = native.end;
            match calls.last_mut().filter(|call| items.end - call.items.start <= MOST) {
                Some(call) => (call.items.end, call.foreign.end) = (items.end, foreign.end),
                None => calls.push(Call { items, foreign }),
            }
        }
        Ok((calls, bytes))
    }

    fn failure(&self, what: String) -> Error {
        Error::new(Class::Conversion, format!("the representation \"{}\" {what}", self.name))
    }
}

/// `MPI_Register_datarep`
pub fn register_datarep(
    mpi: &Mpi,
    datarep: &[u8],
    read: Option<ConversionFunction>,
    write: Option<ConversionFunction>,
    extent: ExtentFunction,
    extra_state: usize,
) -> Result<()> {
    if !(1..MAX_DATAREP_STRING as usize).contains(&datarep.len()) {
        let allowed = format_args!("from 1 to {}", MAX_DATAREP_STRING - 1);
        return Err(Error::argument(Class::Arg, "the length of datarep", datarep.len() as i64, allowed));
    }
    let (name, known) = (datarep.escape_ascii().to_string(), &mut mpi.objects().files.representations);
    if Representation::predefined(datarep).is_some() || known.contains_key(datarep) {
        return Err(Error::new(
            Class::DupDatarep,
            format!("datarep is \"{name}\", which is defined already"),
        ));
    }
    let registered = Registered { name, read, write, extent, extra_state };
    known.insert(datarep.into(), Representation::Registered(Arc::new(registered)));
    Ok(())
}
