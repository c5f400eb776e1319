/* Stands in for NVML: one card at its power cap, which uses 7 J from one reading of its energy to
 * the next. Like an older driver it has no instant power, and like a MIG instance its UUID is not
 * found. With NVML_HANGS set, the last reading never returns. */

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_SUPPORTED = 3, NOT_FOUND = 6, CLOCK_SM = 1, POWER_CAP = 4 };

int nvmlInit_v2(void) { return 0; }
const char *nvmlErrorString(void) { return "Not Found"; }
int nvmlDeviceGetHandleByUUID(void) { return NOT_FOUND; }
int nvmlDeviceGetFieldValues(void) { return NOT_SUPPORTED; }
int nvmlDeviceGetTemperature(void) { return NOT_SUPPORTED; }

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, uintptr_t *card) {
    *card = 1;
    return strcmp(bus_id, "0000:c1:00.0") ? NOT_FOUND : 0;
}

int nvmlDeviceGetPowerUsage(uintptr_t card, uint32_t *milliwatts) {
    *milliwatts = 398000;
    return !card;
}

int nvmlDeviceGetEnforcedPowerLimit(uintptr_t card, uint32_t *milliwatts) {
    *milliwatts = 400000;
    return !card;
}

int nvmlDeviceGetTotalEnergyConsumption(uintptr_t card, uint64_t *millijoules) {
    static uint64_t readings;
    while (readings && getenv("NVML_HANGS")) {
        pause();
    }
    *millijoules = 5000000000 + 7000 * readings++;
    return !card;
}

int nvmlDeviceGetClockInfo(uintptr_t card, int clock, uint32_t *mhz) {
    *mhz = clock == CLOCK_SM ? 1128 : 1593;
    return !card;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(uintptr_t card, uint64_t *reasons) {
    *reasons = POWER_CAP;
    return !card;
}
