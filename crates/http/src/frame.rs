//! One piece of a message's body, whichever version of HTTP carried it.

use bytes::Bytes;

use crate::headers::Headers;

#[derive(Debug, PartialEq)]
pub enum Frame<Data = Bytes> {
    Data(Data),
    /// Headers that follow the last of the data.
    Trailers(Box<Headers>),
}

impl<Data> Frame<Data> {
    pub fn data(&self) -> Option<&Data> {
        if let Self::Data(data) = self { Some(data) } else { None }
    }

    pub fn into_data(self) -> Option<Data> {
        if let Self::Data(data) = self { Some(data) } else { None }
    }
}
