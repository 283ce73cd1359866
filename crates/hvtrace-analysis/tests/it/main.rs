//! The analyses, on schedules written by hand and drawn at random.

mod check;
mod checkpoints;
mod devices;
mod diff;
mod histogram;
mod host;
mod nested_model;
mod order;
mod pieces;
mod script;
mod summary;
mod threads;
mod triggers;
mod why;
mod why_model;
