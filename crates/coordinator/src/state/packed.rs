//! A value kept as its protobuf message, at a fifth of its size or less.

use std::marker::PhantomData;

use loopyard_api::Wire;
use prost::Message;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Packed<T, W>(Box<[u8]>, PhantomData<(T, W)>);

impl<T: Wire<W> + Clone, W: Message + Default> Packed<T, W> {
    /// Packs a value that was read from the journal.
    pub(super) fn new(value: &T) -> Self {
        Self(value.clone().to_wire().encode_to_vec().into(), PhantomData)
    }

    pub(super) fn get(&self) -> T {
        let value = W::decode(&*self.0).ok().and_then(|wire| T::from_wire(wire).ok());
        value.expect("a value that has crossed the wire once crosses it again")
    }
}
