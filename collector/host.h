#pragma once

#include "common/linux/host.h"
#include "common/linux/process.h"
