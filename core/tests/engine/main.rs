//! The engine's protocols, on a simulated network that delays packets and refuses copies.

mod areas;
mod endings;
mod flow;
mod inbox;
mod mail;
mod overlap;
mod pieces;
mod protocols;
mod rails;
mod support;
mod tasks;
mod threads;
