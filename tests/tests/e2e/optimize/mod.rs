//! Fusion and automatic schedules.
