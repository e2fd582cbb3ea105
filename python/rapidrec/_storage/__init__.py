"""File names, discovery, and atomic commits to local disks and object stores."""
