//! Burn's backends that take the generic path.

#[cfg(feature = "dispatch")]
impl super::extension::ConvkitBackend for burn::Dispatch {}

#[cfg(feature = "router")]
impl<R: burn::backend::router::RunnerChannel> super::extension::ConvkitBackend
    for burn::backend::router::BackendRouter<R>
{
}

#[cfg(feature = "tch")]
impl<E: burn::backend::libtorch::TchElement> super::extension::ConvkitBackend
    for burn::backend::LibTorch<E>
{
}
