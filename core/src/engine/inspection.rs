//! What the library's own threads read of the engine's state.

use super::Engine;

impl Engine {
    /// Whether some operation has its buffer on a device, and its status has not been taken.
    pub(crate) fn has_device_operations(&self) -> bool {
        self.state.operations.on_devices().len() > 0
    }
}
