/* Canele has no interface below sessions. Programs include this for what it brings. */
#include "nm_public.h"
