//! How stores differ, as far as the safe move must know.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// Each call waits for a network, so many files are worked on at once, and blocking calls get their own thread.
    pub is_remote: bool,
    /// A write survives a power cut only after [`super::Store::sync`], which is slow enough for files to share.
    pub needs_sync: bool,
    /// The keys `a` and `a/b` cannot both exist.
    pub keys_are_paths: bool,
    /// Each upload raises an event, so a sweep need not come back for a file that changed under it.
    pub announces_uploads: bool,
    /// An object that a person copies or moves keeps its metadata.
    pub copies_keep_metadata: bool,
    /// A delete can hide an upload that was under way, which [`super::Store::recover_hidden`] brings back.
    pub deletes_hide_uploads: bool,
}

impl Capabilities {
    pub const BUCKET: Self = Self {
        is_remote: true,
        needs_sync: false,
        keys_are_paths: false,
        announces_uploads: true,
        copies_keep_metadata: true,
        deletes_hide_uploads: false,
    };

    pub const FOLDER: Self = Self {
        is_remote: false,
        needs_sync: true,
        keys_are_paths: true,
        announces_uploads: false,
        copies_keep_metadata: false,
        deletes_hide_uploads: false,
    };
}
