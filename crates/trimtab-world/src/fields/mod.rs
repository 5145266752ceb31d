//! Who owns which field of an object: `metadata.managedFields`, and the server-side apply.

mod layout;
mod managers;
mod set;
mod walk;

pub use self::{
    layout::Layout,
    managers::{Manager, after_update, apply, differs_only_in_times},
    walk::unknown_fields,
};
