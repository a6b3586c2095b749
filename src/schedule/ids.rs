//! Interning: each distinct id, stop pattern or timing is stored once and named by a small number.

use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::num::NonZeroU32;

use hashbrown::HashTable;

macro_rules! indexes {
    ($($name:ident),*) => {$(
        /// Held as its position plus one, so that an `Option` of it costs nothing.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(NonZeroU32);

        impl $name {
            pub fn index(self) -> usize {
                u32::from(self) as usize
            }
        }

        impl From<u32> for $name {
            fn from(position: u32) -> Self {
                Self(NonZeroU32::MIN.saturating_add(position))
            }
        }

        impl From<$name> for u32 {
            fn from(index: $name) -> u32 {
                index.0.get() - 1
            }
        }
    )*};
}
indexes!(TripIx, RouteIx, StopIx, ServiceIx, ShapeIx);

/// Distinct slices of `T`, end to end, numbered in order of arrival.
pub struct Pool<T, Ix> {
    items: Vec<T>,
    ends: Vec<usize>,
    table: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
    /// Gives a second spelling to look for, when a name is not found.
    respell: Option<Respell<T>>,
    index: PhantomData<Ix>,
}

type Respell<T> = fn(&[T]) -> &[T];

pub type Ids<Ix> = Pool<u8, Ix>;

impl<T, Ix> Default for Pool<T, Ix> {
    fn default() -> Self {
        let (items, ends, table, hasher, index) = Default::default();
        Self { items, ends, table, hasher, respell: None, index }
    }
}

fn slice<'a, T>(items: &'a [T], ends: &[usize], position: u32) -> &'a [T] {
    let position = position as usize;
    &items[position.checked_sub(1).map_or(0, |previous| ends[previous])..ends[position]]
}

impl<T: Copy + Eq + Hash, Ix: From<u32> + Into<u32>> Pool<T, Ix> {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(self.items.as_slice()) + size_of_val(self.ends.as_slice())
    }

    pub fn name(&self, index: Ix) -> &[T] {
        slice(&self.items, &self.ends, index.into())
    }

    pub fn get(&self, name: &[T]) -> Option<Ix> {
        self.get_exactly(name).or_else(|| self.get_exactly(self.respell?(name)))
    }

    fn get_exactly(&self, name: &[T]) -> Option<Ix> {
        let is_it = |&position: &u32| slice(&self.items, &self.ends, position) == name;
        self.table.find(self.hasher.hash_one(name), is_it).map(|&position| position.into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Ix, &[T])> {
        (0..self.len() as u32).map(|position| (position.into(), slice(&self.items, &self.ends, position)))
    }

    pub(super) fn intern(&mut self, name: &[T]) -> Ix {
        self.get_exactly(name).unwrap_or_else(|| {
            let position = self.len() as u32;
            self.items.extend_from_slice(name);
            self.ends.push(self.items.len());
            let rehash = |&other: &u32| self.hasher.hash_one(slice(&self.items, &self.ends, other));
            self.table.insert_unique(self.hasher.hash_one(name), position, rehash);
            position.into()
        })
    }

    pub(super) fn shrink(&mut self) {
        self.items.shrink_to_fit();
        self.ends.shrink_to_fit();
    }
}

impl<Ix> Ids<Ix> {
    /// Ids are stored trimmed. Where the schedule itself pads them, a feed that copies the padding is right.
    pub(super) fn accept_padding(&mut self, schedule_pads: bool) {
        if schedule_pads {
            self.respell = Some(<[u8]>::trim_ascii);
        }
    }
}
