// Marks the definition of a function through which the public headers enter the core.
//
// Header-only, a file emits the ones that it calls. Compiled separately, only <weft/src.hpp> sees them, and
// emits them all. They are inline either way, so files of both kinds can be in one program.
#pragma once

#ifdef WEFT_SEPARATE_COMPILATION
#define WEFT_ENTRY_POINT [[gnu::used]] inline
#else
#define WEFT_ENTRY_POINT inline
#endif
