//! Whole investigations of made-up logs and real git repositories.

mod causes;
mod critic;
mod engine;
mod patterns;
mod restraint;
mod scene;
mod services;
mod suspects;
