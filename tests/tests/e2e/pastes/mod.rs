//! What people paste.
