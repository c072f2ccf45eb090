//! Fixed-size names for credentials, requests and operations.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// 128 bits of SHA-256. It stands for a secret without holding it, and a caller cannot forge a collision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint([u8; 16]);

impl Fingerprint {
    /// Each piece is hashed with its length, so `["ab", "c"]` and `["a", "bc"]` differ.
    pub fn of<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Fingerprint {
        let mut hash = Sha256::new();
        for piece in pieces {
            hash.update((piece.len() as u64).to_le_bytes());
            hash.update(piece);
        }
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&hash.finalize()[..16]);
        Fingerprint(bytes)
    }

    /// The fingerprint of this thing together with another.
    pub fn and(&self, other: &[u8]) -> Fingerprint {
        Fingerprint::of([&self.0[..], other])
    }

    pub fn bytes(&self) -> &[u8; 16] {
        &self.0
    }
}
