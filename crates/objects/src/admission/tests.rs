//! Scheduling objects, from text to domain types.
