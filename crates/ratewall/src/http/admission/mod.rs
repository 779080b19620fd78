//! What a middleware does with a request, whatever the framework.
//!
//! An adapter describes its framework's types in a [`Framework`], and takes its constructors and options
//! from `options!`. For each request it calls [`Settings::admit`], and does as the [`Admission`] says.

mod admit;
mod check;
mod framework;
mod in_flight;
mod lockout;
mod options;
mod plan;
mod refusal;
mod settings;
mod slot;
mod timer;

pub(super) use admit::{Admission, OnResponse};
pub(super) use check::EncodedKey;
pub(super) use framework::{Framework, Incoming};
pub(super) use options::options;
pub use plan::Plan;
pub(super) use settings::{KeySource, Settings};
pub(super) use slot::Slot;
#[cfg(feature = "tower")]
pub(super) use {admit::Deciding, in_flight::InFlight};
