//! Names for the sets of features that several modules depend on.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    cfg_aliases::cfg_aliases! {
        // Some vendor's GPUs are traced.
        gpu: { any(feature = "cuda", feature = "hsa") },
        // Some vendor's hardware counters can be read.
        counters: { any(feature = "cuda", feature = "rocprofiler") },
        // Libraries are opened at run time.
        opens_libraries: { any(gpu, feature = "markers", feature = "mpi") },
    }
}
