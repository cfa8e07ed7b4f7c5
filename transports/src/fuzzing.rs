//! What must hold of any bytes that a driver is given. The fuzz targets `frames` and `drivers` call these.

pub use crate::fabric::fuzzing::{message as fabric_message, record as fabric_record};
pub use crate::rails::fuzzing::plan as rails_plan;
pub use crate::socket::fuzzing::{interfaces, record as socket_record, stream as socket_stream};
pub use crate::verbs::fuzzing::{datagrams as verbs_datagrams, slots as verbs_slots};
