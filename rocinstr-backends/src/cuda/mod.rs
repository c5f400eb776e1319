//! NVIDIA GPUs, through CUPTI.
#![allow(dead_code)]

pub(crate) mod libraries;
pub(crate) mod subscriber;
pub(crate) mod sys;
