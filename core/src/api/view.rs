//! Borrowed buffers, in host or device memory.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;
use canele_base::Result;

use super::{Layout, argument};
use crate::buffer::{Address, Buffer};

/// Elements to send: a whole buffer, or those that a [`Layout`] selects from it.
///
/// Slices, arrays and vectors convert into one by themselves. For a GPU's memory, see
/// [`from_raw_parts`](Self::from_raw_parts).
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    address: Address,
    /// The elements in the whole buffer.
    len: usize,
    layout: Option<&'a Layout<T>>,
    borrow: PhantomData<&'a [T]>,
}

/// Elements to receive into. It is to [`View`] what `&mut [T]` is to `&[T]`.
pub struct ViewMut<'a, T> {
    view: View<'a, T>,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T: Pod> View<'a, T> {
    /// `len` elements in any kind of memory: host, pinned, managed or a GPU's.
    ///
    /// # Safety
    /// Throughout `'a`, they must be allocated and initialised, and nothing may write them: neither the host nor
    /// work that is queued on a GPU. They may be in a GPU's memory only if `NMAD_GPU_SUPPORT` is not off.
    ///
    /// For a view that goes to a [`StreamScope`](crate::StreamScope), this holds only from when the stream reaches
    /// the operation until that ends. Earlier work may write the elements, and so may work that follows its wait.
    #[inline]
    pub unsafe fn from_raw_parts(first: *const T, len: usize) -> Self {
        const { assert!(size_of::<T>() > 0, "an element cannot be empty") };
        // SAFETY: the caller vouches for the elements. A view reaches no others, and is written only as a `ViewMut`.
        Self { address: unsafe { Address::new(first.cast()) }, len, layout: None, borrow: PhantomData }
    }

    /// The elements that `layout` selects.
    ///
    /// # Errors
    /// If the layout reaches past the end of the buffer, or the view already has one.
    #[inline]
    pub fn select(self, layout: &'a Layout<T>) -> Result<Self> {
        if self.layout.is_some() {
            return Err(argument("this view already has a layout; select from the whole buffer"));
        }
        if layout.reach() > self.len {
            let (reach, len) = (layout.reach(), self.len);
            return Err(argument(format!(
                "the layout needs a buffer of {reach} elements, but this one has {len}"
            )));
        }
        Ok(Self { layout: Some(layout), ..self })
    }

    /// How many elements it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.layout.map_or(self.len, Layout::len)
    }

    /// Whether it has none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub(super) fn buffer(self) -> Buffer<'a> {
        match self.layout {
            None => Buffer::bytes(self.address, self.len * size_of::<T>()),
            Some(layout) => Buffer::new(self.address, 1, layout.datatype.layout()),
        }
    }
}

impl<'a, T: Pod> ViewMut<'a, T> {
    /// `len` elements in any kind of memory: host, pinned, managed or a GPU's.
    ///
    /// # Safety
    /// As for [`View::from_raw_parts`]; besides, they must be writable, and nothing else may read them.
    #[inline]
    pub unsafe fn from_raw_parts(first: *mut T, len: usize) -> Self {
        // SAFETY: the caller promises more than is needed.
        Self { view: unsafe { View::from_raw_parts(first, len) }, borrow: PhantomData }
    }

    /// The elements that `layout` selects. To have several selections at once, see [`Split`](crate::Split).
    ///
    /// # Errors
    /// As for [`View::select`].
    #[inline]
    pub fn select(self, layout: &'a Layout<T>) -> Result<Self> {
        Ok(Self { view: self.view.select(layout)?, ..self })
    }

    /// The same elements, to be read.
    #[inline]
    pub fn as_view(&self) -> View<'_, T> {
        self.view
    }

    /// The same elements for a shorter time, after which this view can be used again.
    #[inline]
    pub fn reborrow(&mut self) -> ViewMut<'_, T> {
        ViewMut { view: self.view, borrow: PhantomData }
    }

    /// A second view of the same buffer.
    ///
    /// # Safety
    /// Of the two, neither may write an element that the other uses.
    pub(super) unsafe fn alias(&self) -> Self {
        Self { view: self.view, borrow: PhantomData }
    }

    #[inline]
    pub(super) fn buffer(self) -> Buffer<'a> {
        self.view.buffer()
    }
}

impl<'a, T: Pod> From<ViewMut<'a, T>> for View<'a, T> {
    #[inline]
    fn from(view: ViewMut<'a, T>) -> Self {
        view.view
    }
}

macro_rules! conversions {
    ($($owner:ty $(, const $length:ident)?;)*) => {$(
        impl<'a, T: Pod $(, const $length: usize)?> From<&'a $owner> for View<'a, T> {
            #[inline]
            fn from(elements: &'a $owner) -> Self {
                // SAFETY: the view keeps the borrow.
                unsafe { Self::from_raw_parts(elements.as_ptr(), elements.len()) }
            }
        }

        impl<'a, T: Pod $(, const $length: usize)?> From<&'a mut $owner> for ViewMut<'a, T> {
            #[inline]
            fn from(elements: &'a mut $owner) -> Self {
                let len = elements.len();
                // SAFETY: the view keeps the borrow, and any bytes that it receives are valid for `T`.
                unsafe { Self::from_raw_parts(elements.as_mut_ptr(), len) }
            }
        }
    )*};
}

conversions! {
    [T];
    [T; N], const N;
    Vec<T>;
}

impl<T: Pod> fmt::Debug for View<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, len, layout, .. } = self;
        out.debug_struct("View")
            .field("address", &address.pointer())
            .field("len", len)
            .field("layout", layout)
            .finish()
    }
}

impl<T: Pod> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("ViewMut").field(&self.view).finish()
    }
}
