//! Where the kernel's driver shows a card in sysfs.

use std::path::PathBuf;

/// The PCI address of the card at a domain, and a bus, device and function in 8, 5 and 3 bits.
/// The partitions of one card have their number in place of a function, and no folder.
pub(crate) fn bus_id((domain, location): (u32, u32)) -> String {
    let (bus, device) = (location >> 8 & 0xff, location >> 3 & 0x1f);
    let address = |function: u32| format!("{domain:04x}:{bus:02x}:{device:02x}.{function}");
    let function = location & 7;
    let is_partition = function > 0 && !folder(&address(function)).exists();
    address(if is_partition { 0 } else { function })
}

pub(crate) fn folder(bus_id: &str) -> PathBuf {
    ["/sys/bus/pci/devices", bus_id].iter().collect()
}
