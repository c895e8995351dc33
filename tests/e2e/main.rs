//! The real binary, driven as clients drive it. Only the model is scripted.

#![allow(unreachable_pub, reason = "a test binary has no public interface")]

mod delegation;
mod extending;
mod files;
mod guidance;
mod hostile;
mod models;
mod review;
mod safety;
mod sessions;
mod spine;
mod support;
mod web;
mod world;
