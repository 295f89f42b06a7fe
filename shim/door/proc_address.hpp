// The cuGetProcAddress door, through which every CUDA runtime gets its entry points.
#pragma once

#include "shim/hooks/call.hpp"

namespace corral::door {

CUresult get_proc_address_v1(Call<const char*, void**, int, cuuint64_t>& call, const char* name, void** function,
                             int version, cuuint64_t flags);

CUresult get_proc_address(Call<const char*, void**, int, cuuint64_t, CUdriverProcAddressQueryResult*>& call,
                          const char* name, void** function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status);

}  // namespace corral::door
