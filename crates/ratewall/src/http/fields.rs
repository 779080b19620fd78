//! The response fields that ratewall writes, in any framework's map of headers.

use bytes::Bytes;

#[derive(Clone, Copy)]
#[cfg_attr(not(any(feature = "tower", feature = "actix")), expect(dead_code))]
pub(super) enum Field {
    RetryAfter,
    XLimit,
    XRemaining,
    XReset,
    ContentType,
    GrpcStatus,
    GrpcMessage,
    GrpcPushback,
}

/// A response's headers. Every value that it is given must be valid in a header.
pub(super) trait FieldMap {
    fn field(&self, field: Field) -> Option<&[u8]>;

    /// Adds to `RateLimit-Policy` and `RateLimit`, after any values that they have. Both lists must be printable ASCII.
    fn append_lists(&mut self, policy: Bytes, ratelimit: Bytes);

    /// Replaces any values that the field has.
    fn set_field(&mut self, field: Field, value: Bytes);

    fn set_number(&mut self, field: Field, number: impl itoa::Integer) {
        self.set_field(field, Bytes::copy_from_slice(itoa::Buffer::new().format(number).as_bytes()));
    }
}

/// Implements [`FieldMap`] for the `HeaderMap` in a module. actix-web's types
/// are not those of the `http` crate, but have the same methods.
macro_rules! field_map {
    ($($module:ident)::+) => {
        const _: () = {
            use bytes::Bytes;
            use $crate::http::fields::{Field, FieldMap};
            use $($module)::+::{HeaderMap, HeaderName, HeaderValue};

            #[inline]
            fn name_of(field: Field) -> HeaderName {
                match field {
                    Field::RetryAfter => const { HeaderName::from_static("retry-after") },
                    Field::XLimit => const { HeaderName::from_static("x-ratelimit-limit") },
                    Field::XRemaining => const { HeaderName::from_static("x-ratelimit-remaining") },
                    Field::XReset => const { HeaderName::from_static("x-ratelimit-reset") },
                    Field::ContentType => const { HeaderName::from_static("content-type") },
                    Field::GrpcStatus => const { HeaderName::from_static("grpc-status") },
                    Field::GrpcMessage => const { HeaderName::from_static("grpc-message") },
                    Field::GrpcPushback => const { HeaderName::from_static("grpc-retry-pushback-ms") },
                }
            }

            #[inline]
            #[expect(unsafe_code, reason = "checking the two lists took a tenth of a middleware's instructions")]
            fn list_value(list: Bytes) -> HeaderValue {
                // SAFETY: A list is printable ASCII. It is made of fixed text, digits and a name that
                // `Quota::new` has percent-encoded. In a debug build, this call checks that.
                unsafe { HeaderValue::from_maybe_shared_unchecked(list) }
            }

            impl FieldMap for HeaderMap {
                fn field(&self, field: Field) -> Option<&[u8]> {
                    self.get(name_of(field)).map(HeaderValue::as_bytes)
                }

                #[inline]
                fn append_lists(&mut self, policy: Bytes, ratelimit: Bytes) {
                    self.append(const { HeaderName::from_static("ratelimit-policy") }, list_value(policy));
                    self.append(const { HeaderName::from_static("ratelimit") }, list_value(ratelimit));
                }

                fn set_field(&mut self, field: Field, value: Bytes) {
                    let value = HeaderValue::from_maybe_shared(value).expect("it has no control characters");
                    self.insert(name_of(field), value);
                }
            }
        };
    };
}

field_map!(http::header);
#[cfg(feature = "actix")]
field_map!(actix_web::http::header);
