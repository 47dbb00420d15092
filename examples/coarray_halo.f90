! A halo exchange in Fortran coarrays, which OpenCoarrays turns into MPI one-sided calls.
!
!   coarray_halo [ROWS]
!
! The images hold strips of a periodic grid, side by side. In each step an image writes its edge
! columns into its neighbours' halos, and then each cell is updated from the two beside it by the
! wave equation. A wave then travels one column per step, so every cell can be checked exactly.
program coarray_halo
    use, intrinsic :: iso_fortran_env, only: int64, real64
    implicit none
    integer, parameter :: columns = 8, steps = 2003
    integer(int64), allocatable :: grid(:, :)[:], previous(:, :), next(:, :)
    integer(int64) :: before, after, ticks, ticks_per_second
    integer :: rows, left, right, step, status
    character(16) :: argument

    rows = 128
    status = 0
    call get_command_argument(1, argument)
    if (argument /= '') read (argument, *, iostat=status) rows
    if (status /= 0 .or. rows < 1) error stop 'usage: coarray_halo [ROWS]'

    left = modulo(this_image() - 2, num_images()) + 1
    right = modulo(this_image(), num_images()) + 1
    allocate (grid(rows, 0:columns + 1)[*])
    previous = wave(-1)
    grid(:, 1:columns) = wave(0)

    ticks = 0
    do step = 1, steps
        call system_clock(before)
        sync all ! the neighbours have read their halos
        grid(:, columns + 1)[left] = grid(:, 1)
        grid(:, 0)[right] = grid(:, columns)
        sync all ! the halos have arrived
        call system_clock(after, ticks_per_second)
        ticks = ticks + after - before

        next = grid(:, 0:columns - 1) + grid(:, 2:columns + 1) - previous
        previous = grid(:, 1:columns)
        grid(:, 1:columns) = next
    end do

    if (any(grid(:, 1:columns) /= wave(steps))) error stop 'coarray_halo: a cell is wrong'
    sync all
    if (this_image() == 1) then
        print '(i0, a, i0, a)', num_images(), ' images, ', steps, ' steps, every cell correct'
        print '(a, f12.3, a)', 'exchange', 1e6_real64 * ticks / ticks_per_second / steps, ' us'
    end if

contains

    ! This image's strip after that many steps.
    function wave(time)
        integer, intent(in) :: time
        integer(int64) :: wave(rows, columns), position
        integer :: row, column
        do column = 1, columns
            position = modulo((this_image() - 1) * columns + column - time, columns * num_images())
            wave(:, column) = [(position**2 + row, row = 1, rows)]
        end do
    end function
end program
