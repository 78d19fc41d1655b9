/* Opens the device that a configuration asks for, and makes the choice that `auto` stands for. */
#ifndef UDGRAM_DEVICE_SELECT_H
#define UDGRAM_DEVICE_SELECT_H

#include "transport/device/device.h"

device_open_fn device_open;

#endif
