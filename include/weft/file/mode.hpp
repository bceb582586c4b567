// The ways to open a file.
#pragma once

namespace weft {

enum class file_mode {
    read,
    update,   // made if it is missing
    replace,  // starts empty; the old file stays whole until commit(), and for good without it
};

// Whether the file may be there beforehand. The refusals have ENOENT and EEXIST as their reason().
enum class file_existence { optional, required, forbidden };

}  // namespace weft
