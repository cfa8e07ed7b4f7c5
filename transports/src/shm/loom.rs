//! Models of the ring and the doorbell.
