//! The backend reader.
